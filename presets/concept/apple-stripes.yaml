description: The published attack on apples, which adds stripes at ResNet-50's layer4.
source: Mukhtar 2026
extends: zebra-stripes
direction: add
