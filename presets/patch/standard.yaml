description: For pasting into pictures, anywhere, at 0.7 to 1.2 times its size and turned by a multiple of 90°.
source: Brown et al. 2017, Adversarial Patch
fit: squash
steps: 2000
warm_up: 0.7
starts: 3
symmetric: true
hard_backgrounds: true
