description: CroPA's success by step, for each task.
settings: {model: blip2, target: unknown, preset: cropa, judge_every: 200}
plot: step
