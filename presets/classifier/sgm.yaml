description: MI-FGSM, with the gradient led through the skip connections.
source: Wu et al. 2020, Skip Connections Matter
extends: mifgsm
loss: transfer
skip_decay: 0.2
