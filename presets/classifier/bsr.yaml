description: MI-FGSM, on 20 copies whose blocks are shuffled and turned.
source: Wang et al. 2024, Block Shuffle and Rotation
extends: mifgsm
loss: transfer
views: bsr
copies: 20
