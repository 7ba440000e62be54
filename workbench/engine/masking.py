"""MAP: at each step the model sees only a random part of the perturbation, and less of it as the attack goes on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.engine.perturbations import PerImage
from workbench.engine.rows import Rows
from workbench.tensors import sent


@dataclass
class Mask:
    """A view. All copies of an image in one step share their mask."""

    space: PerImage
    grids: Sequence[tuple[int, int]]
    """The rows and columns of cells on each image."""
    ratios: tuple[float, float]
    """The share of cells that is dropped, at the start and at the last step."""
    steps: int
    interpolation: str = "bilinear"
    latest: Tensor | None = field(default=None, init=False)
    """The mask of the latest pass's first row, 1 x H x W."""
    unmasked: Tensor = field(init=False)
    """The latest pass's images as they came."""

    def ratio(self, step: int) -> float:
        low, high = self.ratios
        return low + (high - low) * min(1, (step + 1) / self.steps)

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        self.unmasked = x.detach()
        masks = torch.zeros_like(x[:, :1])
        for mask, place, generator in zip(masks, rows.places, rows.generators("mask", by_copy=False), strict=True):
            kept = torch.rand(1, 1, *self.grids[place], generator=generator) >= self.ratio(rows.step)
            _, height, width = self.space.shapes[place]
            mask[:, :height, :width] = F.interpolate(
                sent(kept, x.device, x.dtype), (height, width), mode=self.interpolation
            )[0]
        _, height, width = self.space.shapes[rows.places[0]]
        self.latest = masks[0, :, :height, :width]
        return torch.lerp(self.space.clean[rows.members] / 255, x, masks)
