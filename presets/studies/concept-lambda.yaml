description: The concept's shift against the attack's success on the class, as the weight λ grows.
command: concept
settings: {model: resnet50, preset: apple-stripes, compare: false}
grid:
  weight: [0.1, 1, 10, 100, 1000, 100000]
plot: shift
