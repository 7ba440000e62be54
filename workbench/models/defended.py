"""A defence on the attack's path: the real one forwards, and a smooth likeness backwards (Athalye et al. 2018)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.functional import gaussian_blur

from workbench.defences import Defence
from workbench.images import Size
from workbench.models.twin import Resampler, Resampling, to_image, to_tensor


def through(defence: Defence | None, x: Tensor) -> Tensor:
    """Defend a batch of pictures in [0, 1]."""
    if not defence:
        return x
    real = torch.stack([to_tensor(defence(to_image((255 * one).round().clamp(0, 255)))) for one in x.detach()])
    smooth = _likeness(defence, x)
    return real.to(x) + (smooth - smooth.detach())


def _likeness(defence: Defence, x: Tensor) -> Tensor:
    if defence.name == "blur":
        sides = [2 * min(math.ceil(3 * defence.strength), side - 1) + 1 for side in (x.shape[3], x.shape[2])]
        x = gaussian_blur(x, sides, [defence.strength] * 2)
    elif defence.name == "resize":
        small = [max(1, round(defence.strength * side)) for side in x.shape[2:]]
        x = F.interpolate(F.interpolate(x, small, mode="bilinear", antialias=True), x.shape[2:], mode="bilinear")
    return x


class DefendedResampler(Resampler):
    """Each picture meets the defence at its own size, without the batch's padding."""

    def __init__(self, maps: Sequence[Resampling], device: torch.device, defence: Defence) -> None:
        super().__init__(maps, device)
        self._defence, self._sizes = defence, [Size(m.rows.shape[1], m.columns.shape[1]) for m in maps]

    def __call__(self, x: Tensor, members: Tensor | slice = slice(None)) -> Tensor:
        sizes = self._sizes[members] if isinstance(members, slice) else [self._sizes[n] for n in members.tolist()]
        defended = [
            F.pad(
                through(self._defence, one[None, :, :height, :width]), (0, x.shape[3] - width, 0, x.shape[2] - height)
            )
            for one, (height, width) in zip(x, sizes, strict=True)
        ]
        return super().__call__(torch.cat(defended), members)
