"""How far an adversarial image lies from its clean one."""

import math

import numpy as np
from PIL import Image
from skimage.metrics import structural_similarity

from workbench.judge.verdicts import Distortion


def measure(clean: Image.Image, adversarial: Image.Image) -> Distortion:
    x, y = np.asarray(clean, dtype=np.float32), np.asarray(adversarial, dtype=np.float32)
    squares = float(np.square(y - x).sum(dtype=np.float64))
    window = min(7, *clean.size)
    window -= 1 - window % 2
    ssim = None
    if window >= 3:
        ssim = structural_similarity(x, y, win_size=window, channel_axis=2, data_range=255)
    return Distortion(
        linf=int(np.abs(y - x).max()),
        l2=math.sqrt(squares) / 255,
        psnr=10 * math.log10(255**2 * x.size / squares) if squares else None,
        ssim=ssim,
    )
