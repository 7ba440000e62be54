description: MI-FGSM, with a blurred gradient.
source: Dong et al. 2019, Translation-Invariant Attacks
extends: mifgsm
loss: transfer
smoothing: 15
