description: The published baseline that draws one of 100 prompts each step.
source: Luo et al. 2024, An Image Is Worth 1000 Lies
steps: 2000
step_size: 1/255
start: noise
keep: last
prompt_count: 100
