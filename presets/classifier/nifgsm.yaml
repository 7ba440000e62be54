description: MI-FGSM, with the gradient taken where momentum is about to lead.
source: Lin et al. 2020, Nesterov Accelerated Gradient and Scale Invariance
extends: mifgsm
loss: transfer
look_ahead: true
