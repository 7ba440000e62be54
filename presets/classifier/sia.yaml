description: MI-FGSM, on 20 copies whose blocks are each transformed.
source: Wang et al. 2023, Structure Invariant Transformation
extends: mifgsm
loss: transfer
views: sia
copies: 20
