"""Ways of making a new picture out of two, to train a universal perturbation on."""

import math
import random
from collections.abc import Callable

from torch import Tensor
from torch.nn import functional as F


def _resized_crop(x: Tensor, dice: random.Random) -> Tensor:
    height, width = x.shape[1:]
    area, aspect = dice.uniform(0.08, 1), math.exp(dice.uniform(math.log(3 / 4), math.log(4 / 3)))
    rows, columns = (
        max(1, round(side * min(1, math.sqrt(area * k)))) for side, k in ((height, 1 / aspect), (width, aspect))
    )
    top, left = dice.randint(0, height - rows), dice.randint(0, width - columns)
    return F.interpolate(x[None, :, top : top + rows, left : left + columns], (height, width), mode="bilinear")[0]


def scmix(first: Tensor, second: Tensor, dice: random.Random) -> Tensor:
    """Two crops of the first, blended equally, and a tenth of the second."""
    return 0.45 * (_resized_crop(first, dice) + _resized_crop(first, dice)) + 0.1 * second


def cutmix(first: Tensor, second: Tensor, dice: random.Random) -> Tensor:
    """A rectangle of the second on the first. Its share of the area is Beta(1, 1), which is uniform."""
    scale = math.sqrt(dice.random())
    starts = [(dice.randint(0, side - round(scale * side)), round(scale * side)) for side in first.shape[1:]]
    box = (slice(None), *(slice(start, start + length) for start, length in starts))
    mixed = first.clone()
    mixed[box] = second[box]
    return mixed


MIXES: dict[str, Callable[[Tensor, Tensor, random.Random], Tensor]] = {"scmix": scmix, "cutmix": cutmix}
