description: The published baseline, trained on a single prompt.
source: Luo et al. 2024, An Image Is Worth 1000 Lies
steps: 2000
step_size: 1/255
start: noise
keep: last
prompt_count: 1
