description: Projected steps from a random start, until the model is confidently wrong.
source: Madry et al. 2018, Towards Deep Learning Models Resistant to Adversarial Attacks
steps: 100
relative_step: 0.25
start: noise
early_stop: true
