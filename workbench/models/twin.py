"""Differentiable twins of stock preprocessing.

Pillow's filters are separable, so any chain of resizes and crops is one matrix on each side of
the image. The weights come from Pillow itself, which torchvision's antialiased filters match.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from workbench.images import Size
from workbench.models.banded import Band

# A hair wider than [0, 1]: white comes out of a filter as 1.0000001, and clipping that would cut off its gradient.
_RANGE = (-1e-4, 1 + 1e-4)


def to_levels(image: Image.Image) -> Tensor:
    """Return 3 x H x W bytes."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


def to_tensor(image: Image.Image) -> Tensor:
    """Return 3 x H x W values in [0, 1]."""
    return to_levels(image) / 255


def to_image(levels: Tensor) -> Image.Image:
    return Image.fromarray(levels.to(torch.uint8).permute(1, 2, 0).cpu().numpy())


class Resampling(NamedTuple):
    """The linear map `rows @ image @ columns.T`."""

    rows: Tensor
    columns: Tensor

    @classmethod
    def identity(cls, size: Size) -> Self:
        return cls(torch.eye(size.height), torch.eye(size.width))

    @classmethod
    def of(cls, source: Size, size: Size, resample: int, crop: "Crop | None" = None) -> Self:
        """Resize from `source` to `size`, then keep only `crop`."""
        top, left, kept = crop or (0, 0, size)
        return cls(
            _weights(source.height, size.height, resample, top, kept.height),
            _weights(source.width, size.width, resample, left, kept.width),
        )

    @property
    def size(self) -> Size:
        return Size(len(self.rows), len(self.columns))

    def resize(self, size: Size, resample: int) -> Self:
        """Follow this map with another resize."""
        then = self.of(self.size, size, resample)
        return type(self)(then.rows @ self.rows, then.columns @ self.columns)


class Crop(NamedTuple):
    """A window, which may reach past the image; what lies outside is black."""

    top: int
    left: int
    size: Size


@lru_cache(maxsize=32)
def _weights(source: int, size: int, resample: int, start: int, count: int) -> Tensor:
    identity = Image.fromarray(np.eye(source, dtype=np.float32))
    first, last = max(start, 0), min(start + count, size)
    if size <= 4096:
        weights = identity.resize((source, size), resample).crop((0, first, source, last))
    else:  # A sliver of a picture is enlarged hugely before it is cropped: compute just the crop.
        box = (0, first * source / size, source, last * source / size)
        weights = identity.resize((source, last - first), resample, box)
    return F.pad(torch.from_numpy(np.array(weights)), (0, 0, first - start, start + count - last))


@dataclass(frozen=True)
class Geometry:
    """What most classifiers do to a picture: resize it, then keep the centre."""

    resize: Size | int
    """An exact size, or the length of the shorter side."""
    size: Size
    resample: int
    to_pixel: Callable[[float], int] = math.floor
    """Where a crop starts that cannot be centred exactly."""

    def _plan(self, source: Size) -> tuple[Size, Crop]:
        resized = self.resize
        if isinstance(resized, int):
            resized = Size(*(int(resized * side / min(source)) for side in source))
        top, left = (self.to_pixel((full - kept) / 2) for full, kept in zip(resized, self.size, strict=True))
        return resized, Crop(top, left, self.size)

    def resampling(self, source: Size) -> Resampling:
        resized, crop = self._plan(source)
        return Resampling.of(source, resized, self.resample, crop)

    def apply(self, image: Image.Image) -> Image.Image:
        (height, width), (top, left, size) = self._plan(Size.of(image))
        return image.resize((width, height), self.resample).crop((left, top, left + size.width, top + size.height))

    def window(self, source: Size) -> tuple[float, float, float, float]:
        """What the crop keeps: left, top, right and bottom, as shares of the picture."""
        (height, width), (top, left, size) = self._plan(source)
        return left / width, top / height, (left + size.width) / width, (top + size.height) / height


class Resampler:
    """Applies one resampling per image to a batch that is zero-padded to a common size."""

    def __init__(self, maps: Sequence[Resampling], device: torch.device) -> None:
        self.size = maps[0].size
        is_identity = all(m.size == self.size for m in maps) and all(
            len(w) == w.shape[1] and torch.equal(w, torch.eye(len(w))) for m in maps for w in m
        )
        sides = () if is_identity else zip(*maps, strict=True)
        self._bands = [Band(_stack(matrices).mT, device) for matrices in sides]

    def __call__(self, x: Tensor, members: Tensor | slice = slice(None)) -> Tensor:
        """Resample `x`, which holds the given members of the batch."""
        # Like Pillow: across first, and back into range after each pass.
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):  # Half precision blurs the levels.
            for band in reversed(self._bands):
                x = band(x.flatten(1, 2), members).clamp(*_RANGE).unflatten(1, (x.shape[1], -1)).mT
        return x


def _stack(matrices: Sequence[Tensor]) -> Tensor:
    width = max(m.shape[1] for m in matrices)
    return torch.stack([F.pad(m, (0, width - m.shape[1])) for m in matrices])


@dataclass(frozen=True)
class Normalisation:
    """A processor's affine map of colours: rescaling, mean and deviation, and channel order."""

    matrix: Tensor
    offset: Tensor

    @classmethod
    def measure(cls, stock: Callable[[Image.Image], Tensor], device: torch.device) -> Self:
        """Read the map off what the processor makes of black and of the three primaries."""

        def response(colour: tuple[int, int, int]) -> Tensor:
            pixels = stock(Image.new("RGB", (64, 64), colour))
            height, width = pixels.shape[-2:]
            return pixels[..., height // 2, width // 2].reshape(-1, pixels.shape[-3])[0].float()

        black = response((0, 0, 0))
        primaries = [response(c) - black for c in ((255, 0, 0), (0, 255, 0), (0, 0, 255))]
        return cls(torch.stack(primaries, 1).to(device), black[:, None].to(device))

    def __call__(self, x: Tensor) -> Tensor:
        return (self.matrix @ x.flatten(2) + self.offset).view(len(x), -1, *x.shape[2:])
