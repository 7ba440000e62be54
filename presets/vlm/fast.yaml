description: Starts from the target in faint letters, and stops once unseen prompts agree.
source: This project
steps: 200
update: adam
momentum: 0.9
relative_step: 0.3
step_decay: 0.06
start: lettering
prompts_per_step: 16
hard_share: 0.6
any_case: true
early_stop: true
