description: A first look, with short attacks. Most ordinary models need no more.
source: This project
steps: 20
targets: 2
target_steps: 15
squares: 50
surrogates: resnet18,resnet50
patch_steps: 20
