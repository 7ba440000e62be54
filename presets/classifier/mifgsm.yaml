description: Ten steps with momentum, the usual baseline for transfer.
source: Dong et al. 2018, Boosting Adversarial Attacks with Momentum
steps: 10
relative_step: 0.1
update: momentum
momentum: 1
keep: last
