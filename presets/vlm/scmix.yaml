description: A universal perturbation, trained on blends of crops.
source: Revisiting CroPA (2025), with the optimiser of the fast preset
extends: universal
mix: scmix
