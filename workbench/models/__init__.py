"""Models: one adapter per family, preprocessing twins, and the tuned execution path."""
