description: SIM, on three blends with other pictures.
source: Wang et al. 2021, Admix
extends: mifgsm
loss: transfer
views: admix,sim
copies: 15
