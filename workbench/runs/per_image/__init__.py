"""Runs that make an adversarial image for each picture."""
