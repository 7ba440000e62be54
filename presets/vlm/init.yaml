description: CroPA, from a start whose features are those of a picture of the target.
source: Revisiting CroPA (2025)
steps: 2150
start: semantic
start_steps: 150
step_size: 1/255
keep: last
prompt_count: 100
shift_every: 10
