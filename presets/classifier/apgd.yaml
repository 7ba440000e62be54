description: Auto-PGD, which sets its own step size, until the model is confidently wrong.
source: Croce and Hein 2020, Reliable Evaluation of Adversarial Robustness with an Ensemble of Diverse Parameter-free Attacks
extends: pgd
update: apgd
