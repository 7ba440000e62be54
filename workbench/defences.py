"""Defences that change a picture before the model sees it."""

import io
import math
import zlib
from collections.abc import Callable
from typing import NamedTuple, Self

from PIL import Image, ImageFilter


def _jpeg(image: Image.Image, quality: float) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=int(quality))
    return Image.open(buffer).convert("RGB")


def _resize(image: Image.Image, share: float) -> Image.Image:
    small = [max(1, round(share * side)) for side in image.size]
    return image.resize(small, Image.Resampling.BILINEAR).resize(image.size, Image.Resampling.BILINEAR)


def _bits(image: Image.Image, bits: float) -> Image.Image:
    top = 2 ** int(bits) - 1
    return image.point([round(round(level * top / 255) * 255 / top) for level in range(256)] * 3)


def _noise(image: Image.Image, deviation: float) -> Image.Image:
    """Seeded by the pixels: a verdict can be repeated, and yet each step of an attack meets new noise."""
    import numpy as np  # The settings import this module, and `--help` must be quick.

    levels = np.asarray(image)
    noise = np.random.default_rng(zlib.crc32(image.tobytes())).standard_normal(levels.shape, np.float32)
    return Image.fromarray((levels + deviation * noise).round().clip(0, 255).astype(np.uint8))


class _Kind(NamedTuple):
    apply: Callable[[Image.Image, float], Image.Image]
    usual: float
    low: float
    high: float
    whole: bool = False


_KINDS = {
    "jpeg": _Kind(_jpeg, 75, 1, 100, whole=True),
    "resize": _Kind(_resize, 0.5, 0.05, 1),
    "blur": _Kind(lambda image, sigma: image.filter(ImageFilter.GaussianBlur(sigma)), 1, 0.1, 20),
    "bits": _Kind(_bits, 4, 1, 8, whole=True),
    "noise": _Kind(_noise, 8, 0.1, 128),
}
USUAL = ",".join(f"{name}:{kind.usual:g}" for name, kind in _KINDS.items())


class Defence(NamedTuple):
    name: str
    strength: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read "jpeg:50", or "jpeg" for the usual strength. An error ends a sentence about a setting."""
        name, _, amount = (part.strip() for part in text.lower().partition(":"))
        if not (kind := _KINDS.get(name)):
            raise ValueError(f"takes {USUAL.replace(',', ', ')} or other strengths, not '{text[:40]}'")
        try:
            strength = float(amount or kind.usual)
        except ValueError:
            strength = math.nan
        if not kind.low <= strength <= kind.high or (kind.whole and strength % 1):
            number = "a whole number" if kind.whole else "a number"
            raise ValueError(f"needs {number} from {kind.low:g} to {kind.high:g} after '{name}:', not '{amount[:20]}'")
        return cls(name, strength)

    def __str__(self) -> str:
        return f"{self.name}:{self.strength:g}"

    def __call__(self, image: Image.Image) -> Image.Image:
        return _KINDS[self.name].apply(image, self.strength)
