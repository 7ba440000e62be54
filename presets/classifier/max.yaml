description: The strongest transfer, at about seven times the cost of strong.
source: This project
extends: strong
steps: 210
relative_step: 0.17
soft_relu: 8
skip_decay: 0.85
