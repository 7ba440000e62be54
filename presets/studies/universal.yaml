description: One untargeted perturbation for all pictures, with and without mixing, on unseen pictures and prompts.
settings: {model: flamingo, untargeted: true}
grid:
  preset: [universal, cutmix, scmix]
published:
  OpenFlamingo:
    - {preset: universal, asr: 43.6%}
    - {preset: cutmix, asr: 55.7%}
    - {preset: scmix, asr: 70.6%}
