description: Images made with no worked examples, judged with none and with two.
settings: {model: flamingo, target: unknown}
grid:
  preset: [single-p, multi-p, cropa]
test_shots: [0, 2]
plot: preset
