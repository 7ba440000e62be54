"""A printed patch before a webcam, in Pillow and NumPy.

Training has its own imitation in `engine/camera.py`. The two share no code and differ in kind: this
one prints through a tone curve, lights the sheet unevenly, renders at twice the size, and uses a
real JPEG encoder. So a patch cannot pass by having learned the quirks of one.
"""

import io
import random

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from workbench.placement import Placement, paste

_OVERSAMPLING = 2


def photograph(patch: Image.Image, background: Image.Image, placement: Placement, dice: random.Random) -> Image.Image:
    large = background.resize([_OVERSAMPLING * side for side in background.size], Image.Resampling.BICUBIC)
    pose = placement._replace(side=_OVERSAMPLING * placement.side).pose(patch.size, large.size)
    scene = paste(_printed(patch, dice), large, pose)
    scene = scene.filter(ImageFilter.GaussianBlur(dice.uniform(0.3, 1.5)))
    return _recorded(scene, dice).resize(background.size, Image.Resampling.BILINEAR)


def _printed(patch: Image.Image, dice: random.Random) -> Image.Image:
    """Ink is duller than a screen, its black is grey, and one side of the sheet is in shade."""
    ink = np.asarray(ImageEnhance.Color(patch.convert("RGB")).enhance(dice.uniform(0.75, 1))) / 255
    black, white = dice.uniform(0.03, 0.12), dice.uniform(0.85, 1)
    ink = black + (white - black) * ink ** dice.uniform(0.9, 1.25)
    across, down = np.meshgrid(np.linspace(-1, 1, patch.width), np.linspace(-1, 1, patch.height))
    light = dice.uniform(0.85, 1.1) + dice.uniform(-0.1, 0.1) * across + dice.uniform(-0.1, 0.1) * down
    printed = _picture(255 * ink * light[..., None])
    printed.putalpha(patch.getchannel("A"))
    return printed


def _recorded(scene: Image.Image, dice: random.Random) -> Image.Image:
    """Exposure and white balance, noise that grows with the light, and compression."""
    exposure = dice.uniform(0.75, 1.2)
    values = np.asarray(scene) * np.array([exposure * dice.uniform(0.92, 1.08) for _ in "RGB"], np.float32)
    grain = np.random.default_rng(dice.getrandbits(32)).standard_normal(values.shape, np.float32)
    buffer = io.BytesIO()
    noisy = _picture(values + dice.uniform(0.1, 0.6) * np.sqrt(values + 16) * grain)
    noisy.save(buffer, "JPEG", quality=dice.randint(50, 90))
    return Image.open(buffer)


def _picture(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
