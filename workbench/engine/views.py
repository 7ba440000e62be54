"""Random changes to a classifier's input. What fools the model through all of them tends to fool other models too.

Each takes a whole batch in a few operations. Those that move pixels do so by one sampling grid.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.engine.perturbations import per_image
from workbench.engine.rows import Rows
from workbench.tensors import sent

_SCALES = 5
_BLOCKS = 3


def _centres(x: Tensor, length: int) -> Tensor:
    """Of the pixels along a side, from 0 to 1."""
    return (torch.arange(length, device=x.device) + 0.5) / length


def _sample(x: Tensor, down: Tensor, across: Tensor, padding: str = "zeros", mode: str = "bilinear") -> Tensor:
    """Read `x` at places that run from 0 to 1."""
    grid = 2 * torch.stack(torch.broadcast_tensors(across, down), -1) - 1
    if x.is_mps:  # It has no gradient for this.
        return F.grid_sample(x.cpu(), grid.cpu(), mode, padding, align_corners=False).to(x.device)
    return F.grid_sample(x, grid, mode, padding, align_corners=False)


def resized_and_padded(x: Tensor, rows: Rows) -> Tensor:
    """DIM (Xie et al. 2019): half of the time, shrink by up to a tenth and place anywhere on black."""
    chance, shrinking, top, left = rows.uniform("dim", 4, 1, 1).unbind(1)
    scale = 1 - 0.1 * shrinking * (chance < 0.5)
    down, across = _centres(x, x.shape[2])[:, None], _centres(x, x.shape[3])
    return _sample(x, (down - top * (1 - scale)) / scale, (across - left * (1 - scale)) / scale)


def dimmed(x: Tensor, rows: Rows) -> Tensor:
    """SIM (Lin et al. 2020): each copy is half as bright as the one before, five in a round."""
    return x * per_image(sent([0.5 ** (copy % _SCALES) for copy in rows.copies], x.device, x.dtype))


@dataclass(frozen=True)
class Admix:
    """Wang et al. 2021: add a fifth of another picture. Each round of `dimmed` gets its own."""

    others: Tensor

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        orders = (torch.randperm(len(self.others), generator=g) for g in rows.generators("admix", by_copy=False))
        chosen = [int(order[copy // _SCALES % len(order)]) for order, copy in zip(orders, rows.copies, strict=True)]
        return x + 0.2 * F.interpolate(self.others[sent(chosen, x.device)], x.shape[2:], mode="bilinear")


def _strips(lengths: Tensor, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For strips that lie side by side: the one that holds each place, its start and its length."""
    ends = lengths.cumsum(-1)
    index = (places[..., None] >= ends[..., None, :-1]).sum(-1)
    return index, (ends - lengths).gather(-1, index), lengths.gather(-1, index)


def transformed_blocks(x: Tensor, rows: Rows) -> Tensor:
    """SIA (Wang et al. 2023): cut into 3 x 3 blocks, and roll, flip, turn, dim or add noise to each."""
    count, _, height, width = x.shape
    found = []
    for side, cuts in zip((height, width), rows.uniform("sia cuts", 2, _BLOCKS - 1).unbind(1), strict=True):
        edges = F.pad(F.pad((1 + cuts.sort().values * (side - 1)).floor(), (1, 0)), (0, 1), value=side)
        found.append(_strips(edges.diff(), torch.arange(side, device=x.device).expand(count, -1)))
    block = (_BLOCKS * found[0][0][:, :, None] + found[1][0][:, None, :]).flatten(1)
    choice, amount = (
        draws.gather(1, block).view(count, height, width) for draws in rows.uniform("sia", 2, _BLOCKS**2).unbind(1)
    )
    choice = (7 * choice).long()  # Roll down, roll across, flip down, flip across, both flips, dim, noise.
    places = []
    for axis, (side, (_, start, length)) in enumerate(zip((height, width), found, strict=True)):
        start, length = start.unsqueeze(2 - axis), length.unsqueeze(2 - axis)
        within = torch.arange(side, device=x.device)[None].unsqueeze(2 - axis) - start
        within = torch.where(choice == axis, (within + (amount * length).floor()) % length, within)
        within = torch.where((choice == 2 + axis) | (choice == 4), length - 1 - within, within)
        places.append((start + within + 0.5) / side)
    moved = _sample(x, places[0], places[1], mode="nearest") * torch.where(choice == 5, amount, 1)[:, None]
    noisy = (moved + (2 * rows.uniform("sia noise", *x.shape[1:]) - 1) * 16 / 255).clamp(0, 1)
    return torch.where(choice[:, None] == 6, noisy, moved)


def _shuffled(draws: Tensor, places: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Cut a side into strips and shuffle them. For each place: its strip, where that began, its length, how far in."""
    sizes, order = 1 + draws[..., 0, :], draws[..., 1, :].argsort(-1)
    sizes = sizes / sizes.sum(-1, keepdim=True)
    index, start, length = _strips(sizes.gather(-1, order), places.expand(*sizes.shape[:-1], -1))
    return index, (sizes.cumsum(-1) - sizes).gather(-1, order).gather(-1, index), length, places - start


def shuffled_blocks(x: Tensor, rows: Rows) -> Tensor:
    """BSR (Wang et al. 2024): shuffle three strips, turn each by up to 24°, and shuffle three parts of each."""
    upright = rows.uniform("bsr axis", 1, 1, 1) < 0.5
    if x.shape[2] != x.shape[3]:
        return torch.where(upright, _shuffled_strips(x.mT, rows).mT, _shuffled_strips(x, rows))
    strips = _shuffled_strips(torch.where(upright, x.mT, x), rows)
    return torch.where(upright, strips.mT, strips)


def _shuffled_strips(x: Tensor, rows: Rows) -> Tensor:
    height, width = x.shape[2:]
    draws = rows.uniform("bsr", 1 + _BLOCKS, 2, _BLOCKS)
    strip, top, thickness, within = _shuffled(draws[:, 0], _centres(x, height))
    _, left, _, along = _shuffled(draws[:, 1:], _centres(x, width))
    across = (left + along - 0.5).take_along_dim(strip[..., None], 1)
    angle = (math.radians(24) * (2 * rows.uniform("bsr angles", _BLOCKS) - 1)).gather(1, strip)[..., None]
    half, down = thickness[..., None] / 2, (within - thickness / 2)[..., None]
    turned = down * angle.cos() + across * angle.sin() * width / height
    across = across * angle.cos() - down * angle.sin() * height / width
    return _sample(x, torch.where(turned.abs() <= half, top[..., None] + half + turned, -1), across + 0.5)


@dataclass(frozen=True)
class Warp:
    """Zoom, turn, bend and recolour, and show only a window. A CNN's pass costs in proportion to its area."""

    window: float = 1
    """Its side, as a share of the input's."""

    def size(self, height: int, width: int) -> tuple[int, int]:
        return max(1, round(self.window * height)), max(1, round(self.window * width))

    def __call__(self, x: Tensor, rows: Rows) -> Tensor:
        size, draws = self.size(*x.shape[2:]), 2 * rows.uniform("warp", 13, 1, 1) - 1
        zoom, tall, wide, turn, top, left, contrast = draws[:, :7].unbind(1)
        reach = [1.12 * self.window * (0.3 * zoom + 0.15 * stretch).exp() for stretch in (tall, wide)]
        down, across = reach[0] * (_centres(x, size[0])[:, None] - 0.5), reach[1] * (_centres(x, size[1]) - 0.5)
        cos, sin = (0.25 * turn).cos(), (0.25 * turn).sin()
        bends = F.interpolate(rows.uniform("bend", 2, 6, 6) - 0.5, size, mode="bilinear", align_corners=True)
        first, second = (
            0.5 + place + shift * (0.075 + (1 - extent).clamp(min=0) / 2) + 0.08 * bend
            for place, shift, extent, bend in zip(
                (cos * down + sin * across, cos * across - sin * down), (top, left), reach, bends.unbind(1), strict=True
            )
        )
        gain = (0.1 * contrast[:, None] + 0.05 * draws[:, 7:10]).exp()
        return (_sample(x, first, second, "reflection") - 0.45) * gain + 0.45 + 0.02 * draws[:, 10:13]


PLAIN = {"dim": resized_and_padded, "sim": dimmed, "sia": transformed_blocks, "bsr": shuffled_blocks}
"""The views that need no setting up, under their names in the `views` setting."""
