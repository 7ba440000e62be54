description: For printing. Any angle, perspective, lighting, blur, noise and compression, in smooth, printable colours.
source: Thys et al. 2019, Fooling Automated Surveillance Cameras
turn: any
tilt: 30
camera: true
smoothness: 0.5
printability: 1
steps: 2000
warm_up: 0.7
starts: 3
symmetric: true
