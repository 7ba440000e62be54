description: Untargeted images made on one model, judged on others.
settings: {model: blip2, untargeted: true}
grid:
  preset: [cropa, duap]
victims: [instructblip, flamingo, llava]
plot: victim
published:
  from BLIP-2:
    - {preset: cropa, victim: instructblip, asr: 50.4%}
    - {preset: duap, victim: instructblip, asr: 68.5%}
