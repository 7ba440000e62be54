description: Success by the number of training prompts.
settings: {model: blip2, target: unknown}
grid:
  preset: [multi-p, cropa]
  prompt_count: [1, 2, 5, 10]
plot: prompt_count
