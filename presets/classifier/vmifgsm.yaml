description: MI-FGSM, with the gradient tuned by 20 points around the image.
source: Wang and He 2021, Variance Tuning
extends: mifgsm
loss: transfer
neighbours: 20
