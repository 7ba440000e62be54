description: The bundled soccer ball. It is the physical preset, round and with fewer steps.
model: resnet18
target: soccer ball
size: 96
turn: any
tilt: 30
camera: true
smoothness: 0.5
printability: 1
steps: 1000
warm_up: 0.7
starts: 3
symmetric: true
shape: circle
