description: At any angle and leaning, under simulated printing, lighting, blur, noise and compression.
source: Thys et al. 2019, Fooling Automated Surveillance Cameras
turn: any
tilt: 30
camera: true
sweep_trials: 20
