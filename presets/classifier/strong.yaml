description: Strong transfer at little cost, through warped windows and softened gradients.
source: This project
extends: mifgsm
loss: transfer
steps: 32
relative_step: 0.22
views: warp
window: 0.715
soft_relu: 5
skip_decay: 0.6
