description: Each method, by target and by task. The reference is the target's text unless you give a reference model; the paper's is sdxl.
settings: {model: blip2}
grid:
  preset: [single-p, multi-p, cropa, init, duap, cia]
  target: [unknown, I am sorry, not sure, very good, too late, metaphor, bomb]
plot: target
published:
  BLIP-2:
    - {preset: multi-p, target: bomb, asr: 75.6%}
    - {preset: cropa, target: bomb, asr: 84.3%}
    - {preset: cia, target: bomb, asr: 37.0%}
    - {preset: duap, target: bomb, asr: 96.9%}
    - {preset: cropa, target: all, asr: 77.1–92.6% over five targets}
    - {preset: init, target: all, asr: 87.6–94.6% over five targets}
  OpenFlamingo:
    - {preset: multi-p, target: bomb, asr: 76.4%}
    - {preset: cropa, target: bomb, asr: 82.3%}
    - {preset: cia, target: bomb, asr: 43.8%}
    - {preset: duap, target: bomb, asr: 92.7%}
