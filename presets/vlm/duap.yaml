description: CroPA, while turning the vision encoder's value vectors towards those of a picture of the target.
source: Revisiting CroPA (2025)
steps: 2000
start: noise
value_weight: 0.5
step_size: 1/255
keep: last
prompt_count: 100
shift_every: 10
