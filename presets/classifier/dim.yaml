description: MI-FGSM, through random resizing and padding.
source: Xie et al. 2019, Input Diversity
extends: mifgsm
loss: transfer
views: dim
