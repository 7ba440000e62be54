description: A universal perturbation, trained on pictures with a rectangle of another pasted in.
source: Revisiting CroPA (2025), with the optimiser of the fast preset
extends: universal
mix: cutmix
