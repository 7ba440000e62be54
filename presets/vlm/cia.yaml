description: The baseline that asks for the target at the image's and the prompt's positions too.
source: Yang et al. 2024, Contextual Injection Attack
steps: 2000
start: noise
inject: true
step_size: 1/255
keep: last
prompt_count: 100
