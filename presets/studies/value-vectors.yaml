description: How alike the value vectors of different pictures become under one target. The reference is the target's text unless you give a reference model; the paper's is sdxl.
settings: {model: blip2, value_likeness: true}
grid:
  preset: [cropa, duap]
  target: [unknown, bomb]
plot: Value likeness
