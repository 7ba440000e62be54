description: One step of the whole budget.
source: Goodfellow et al. 2015, Explaining and Harnessing Adversarial Examples
steps: 1
relative_step: 1
keep: last
