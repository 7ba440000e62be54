description: As strong as AutoAttack. Use it for a figure that you will publish, or for a defended model.
source: This project, after Croce and Hein 2020
extends: quick
steps: 100
vlm_steps: 200
targets: 9
target_steps: 50
squares: 300
patch_steps: 100
