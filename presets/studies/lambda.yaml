description: Success by the weight λ of D-UAP's value-vector term. The reference is the target's text unless you give a reference model; the paper's is sdxl.
settings: {model: blip2, target: bomb, preset: duap}
grid:
  value_weight: [0, 0.1, 0.5, 1, 5, 10]
plot: value_weight
published:
  BLIP-2:
    - {value_weight: 0, asr: 84.3%}
    - {value_weight: 0.5, asr: 96.9%}
