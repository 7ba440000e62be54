description: Ten small steps from the clean image.
source: Kurakin et al. 2017, Adversarial Examples in the Physical World
steps: 10
relative_step: 0.1
keep: last
