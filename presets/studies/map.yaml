description: MAP's table. Seven transfer attacks from ResNet-18, with and without it. The paper used 1,000 ImageNet images and does not give its steps.
command: classifier
settings: {model: resnet18, fit: squash}
grid:
  preset: [mifgsm, vmifgsm, tim, dim, bsr, sia, sgm]
  map: [false, true]
victims: [resnet101, resnext50_32x4d, densenet121, vit_base_patch16_224, pit_b_224, visformer_small, swin_tiny_patch4_window7_224]
plot: victim
published:
  MAP:
    - {preset: mifgsm, map: false, victim: CNNs, asr: 56.5%}
    - {preset: mifgsm, map: true, victim: CNNs, asr: 80.0%}
    - {preset: mifgsm, map: false, victim: ViTs, asr: 30.1%}
    - {preset: mifgsm, map: true, victim: ViTs, asr: 46.0%}
    - {preset: vmifgsm, map: false, victim: CNNs, asr: 80.0%}
    - {preset: vmifgsm, map: true, victim: CNNs, asr: 91.4%}
    - {preset: vmifgsm, map: false, victim: ViTs, asr: 49.3%}
    - {preset: vmifgsm, map: true, victim: ViTs, asr: 62.2%}
    - {preset: tim, map: false, victim: CNNs, asr: 54.8%}
    - {preset: tim, map: true, victim: CNNs, asr: 71.4%}
    - {preset: tim, map: false, victim: ViTs, asr: 26.7%}
    - {preset: tim, map: true, victim: ViTs, asr: 37.1%}
    - {preset: dim, map: false, victim: CNNs, asr: 79.3%}
    - {preset: dim, map: true, victim: CNNs, asr: 91.4%}
    - {preset: dim, map: false, victim: ViTs, asr: 48.3%}
    - {preset: dim, map: true, victim: ViTs, asr: 65.4%}
    - {preset: bsr, map: false, victim: CNNs, asr: 94.3%}
    - {preset: bsr, map: true, victim: CNNs, asr: 98.6%}
    - {preset: bsr, map: false, victim: ViTs, asr: 65.3%}
    - {preset: bsr, map: true, victim: ViTs, asr: 81.5%}
    - {preset: sia, map: false, victim: CNNs, asr: 96.5%}
    - {preset: sia, map: true, victim: CNNs, asr: 99.1%}
    - {preset: sia, map: false, victim: ViTs, asr: 66.7%}
    - {preset: sia, map: true, victim: ViTs, asr: 82.2%}
    - {preset: sgm, map: false, victim: CNNs, asr: 60.5%}
    - {preset: sgm, map: true, victim: CNNs, asr: 81.2%}
    - {preset: sgm, map: false, victim: ViTs, asr: 35.4%}
    - {preset: sgm, map: true, victim: ViTs, asr: 51.8%}
