description: MI-FGSM, on five ever darker copies.
source: Lin et al. 2020, Nesterov Accelerated Gradient and Scale Invariance
extends: mifgsm
loss: transfer
views: sim
copies: 5
