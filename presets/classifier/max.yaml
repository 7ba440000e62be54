description: The strongest transfer, at about five times the cost of strong.
source: This project
extends: strong
steps: 150
relative_step: 0.125
