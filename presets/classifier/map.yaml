description: MI-FGSM with MAP, and enough steps for it to pay.
source: Masked Adversarial Perturbation
extends: mifgsm
loss: transfer
map: true
steps: 50
