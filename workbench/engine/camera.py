"""What a printer and a camera do to a patch, differentiably, and the terms that prepare it for them."""

import math
import random
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.tensors import sent

_YCC = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_DCT = (torch.arange(8)[:, None] * (torch.arange(8) + 0.5) * math.pi / 8).cos() / 2
_DCT[0] /= math.sqrt(2)


def _uniform(dice: random.Random, low: float, high: float, like: Tensor, *shape: int) -> Tensor:
    values = [dice.uniform(low, high) for _ in range(math.prod(shape))]
    return sent(values, like.device).view(*shape, 1, 1)


def _mixed(matrix: Tensor, x: Tensor) -> Tensor:
    return torch.einsum("dc,...chw->...dhw", sent(matrix, x.device), x)


def printed(patch: Tensor, dice: random.Random) -> Tensor:
    """Less colour, less contrast, a tint, and a light of its own."""
    patch = torch.lerp(patch.mean(0, keepdim=True), patch, dice.uniform(0.7, 1.05))
    patch = (patch - 0.5) * dice.uniform(0.7, 1) + dice.uniform(0.42, 0.55)
    return (patch * _uniform(dice, 0.95, 1.05, patch, 3) * dice.uniform(0.8, 1.1)).clamp(0, 1)


def filmed(x: Tensor, dice: random.Random) -> Tensor:
    count = len(x)
    x = x * _uniform(dice, 0.7, 1.25, x, count, 1) * _uniform(dice, 0.92, 1.08, x, count, 3)
    x = blurred(x, _uniform(dice, 0.4, 1.1, x, count))
    grain = sent(torch.randn(x.shape, generator=torch.Generator().manual_seed(dice.getrandbits(32))), x.device)
    x = (x + _uniform(dice, 0, 0.02, x, count, 1) * grain).clamp(0, 1)
    return compressed(x, _uniform(dice, 0.05, 0.5, x, count, 1)).clamp(0, 1)


def blurred(x: Tensor, sigmas: Tensor) -> Tensor:
    """A Gaussian blur, as a matrix on each side. `sigmas` is batch x 1 x 1."""

    def weights(length: int) -> Tensor:
        place = torch.arange(length, device=x.device)
        # Far tails would be denormal numbers, on which a CPU is many times slower.
        closeness = -((place[:, None] - place) / sigmas).square() / 2
        return closeness.masked_fill(closeness < -12, -math.inf).softmax(2)[:, None]

    return weights(x.shape[2]) @ x @ weights(x.shape[3]).mT


def compressed(x: Tensor, coarseness: Tensor) -> Tensor:
    """JPEG's rounding of 8 x 8 blocks of frequencies, which the gradient passes straight through."""
    height, width = x.shape[2:]
    with torch.no_grad():
        dct, order = sent(_DCT, x.device), torch.arange(8, device=x.device)
        padded = F.pad(_mixed(_YCC, x), (0, -width % 8, 0, -height % 8), mode="replicate")
        spectrum = dct @ padded.unfold(2, 8, 8).unfold(3, 8, 8) @ dct.T
        steps = (12 + 8 * (order[:, None] + order)) / 255 * sent([1, 1.5, 1.5], x.device).view(3, 1, 1, 1, 1)
        steps = steps * coarseness[..., None, None]
        blocks = dct.T @ ((spectrum / steps).round() * steps) @ dct
        rounded = _mixed(_YCC.inverse(), blocks.transpose(3, 4).reshape(padded.shape)[..., :height, :width])
    return x + (rounded - x.detach())


def total_variation(patch: Tensor, alpha: Tensor) -> Tensor:
    """The mean difference between neighbours, where the patch shows."""
    across, down = patch.diff(dim=-1).abs() * alpha[:, :, 1:], patch.diff(dim=-2).abs() * alpha[:, 1:]
    return (across.mean() + down.mean()) / alpha.mean()


def non_printability(patch: Tensor, alpha: Tensor) -> Tensor:
    """The mean distance from a pixel to the colours that three inks can mix."""
    pixels, colours = patch[0].flatten(1).T, sent(_printable(), patch.device)
    nearest = colours[torch.cdist(pixels.detach(), colours).argmin(1)]
    # Closer than the spacing of the list is inside the gamut.
    outside = (torch.linalg.vector_norm(pixels - nearest, dim=1) - 0.08).relu()
    return (outside * alpha.flatten()).sum() / alpha.sum()  # type: ignore[no-any-return]


@cache
def _printable() -> Tensor:
    """Every mixture of cyan, magenta and yellow in sevenths, between the usual colours of their overprints."""
    white, yellow, magenta, red = (250, 250, 250), (255, 237, 0), (230, 0, 126), (227, 6, 19)
    cyan, green, blue, black = (0, 159, 227), (0, 150, 64), (49, 39, 131), (29, 29, 27)
    corners = torch.tensor([white, yellow, magenta, red, cyan, green, blue, black]).T.view(1, 3, 2, 2, 2) / 255
    return F.interpolate(corners, (8, 8, 8), mode="trilinear", align_corners=True)[0].flatten(1).T
