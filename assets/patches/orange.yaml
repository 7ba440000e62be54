description: The bundled orange. It is the physical preset, written out.
model: resnet18
target: orange
size: 80
turn: any
tilt: 30
camera: true
smoothness: 0.5
printability: 1
steps: 2000
warm_up: 0.7
starts: 3
symmetric: true
