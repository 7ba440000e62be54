description: Pasted anywhere on squashed pictures, at 0.7 to 1.2 times its size, turned by a multiple of 90°.
source: Brown et al. 2017, Adversarial Patch
fit: squash
sweep_trials: 20
