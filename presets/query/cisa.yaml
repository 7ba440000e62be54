description: Start from a surrogate's gradients, and shrink the change by random steps.
source: Shi et al. 2022, Customized Iteration and Sampling
search: sampling
surrogate: resnet50
