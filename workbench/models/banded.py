"""Products with a resize's weights. Those lie in a narrow band, so a CPU does best to skip the zeros around it."""

from functools import partial

import torch
from torch import Tensor

from workbench.models.convolutions import Affine

_BLOCK = 32
_WORTH_IT = 200


class Band:
    """`weights` has a matrix for each picture, from a side's old places to its new ones."""

    def __init__(self, weights: Tensor, device: torch.device) -> None:
        self._whole = weights.to(device)
        is_split = device.type == "cpu" and min(weights.shape[1:]) >= _WORTH_IT
        self._blocks = (_blocks(weights), _blocks(weights.mT)) if is_split else None

    def __call__(self, x: Tensor, members: Tensor | slice) -> Tensor:
        """Map the last side of `x`, which is batch x anything x places."""
        if not self._blocks:
            return torch.bmm(x, self._whole[members])
        y: Tensor = Affine.apply(x, *(partial(_times, members=members, blocks=blocks) for blocks in self._blocks))
        return y


def _blocks(weights: Tensor) -> list[tuple[slice, Tensor]]:
    """For each few new places, the old ones that they read, and their weights."""
    found = []
    for block in weights.split(_BLOCK, 2):
        read = block.any(2).any(0).nonzero()[:, 0].tolist()
        span = slice(read[0], read[-1] + 1) if read else slice(0, 0)
        found.append((span, block[:, span].contiguous()))
    return found


def _times(x: Tensor, members: Tensor | slice, blocks: list[tuple[slice, Tensor]]) -> Tensor:
    return torch.cat([torch.bmm(x[..., span], weights[members]) for span, weights in blocks], 2)
