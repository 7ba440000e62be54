description: Long Adam steps through softened gradients, which move a concept much further.
source: This project
steps: 50
update: adam
momentum: 0.7
relative_step: 0.9
step_decay: 0.15
soft_relu: 16
skip_decay: 0.85
keep: last
