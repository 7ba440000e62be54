"""Adversarial patches (Brown et al. 2017): what they aim at, start from and train on."""
