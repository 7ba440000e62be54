description: One perturbation for all pictures, trained on a folder and judged on others.
source: Revisiting CroPA (2025), with the optimiser of the fast preset
universal: true
steps: 400
images_per_step: 1
update: adam
momentum: 0.9
relative_step: 0.2
step_decay: 0.02
start: lettering
prompts_per_step: 8
hard_share: 0.5
any_case: true
early_stop: true
