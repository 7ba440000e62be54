description: Multi-P against prompts whose embeddings learn to resist the image.
source: Luo et al. 2024, An Image Is Worth 1000 Lies
steps: 2000
step_size: 1/255
start: noise
keep: last
prompt_count: 100
shift_every: 10
shift_step: 0.01
shift_limit: 0.25
