description: The published attack on zebras, which suppresses stripes at ResNet-50's layer4.
source: Mukhtar 2026
direction: suppress
layer: layer4
weight: 100
steps: 50
step_size: 2/255
keep: last
