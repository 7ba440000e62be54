"""Label-only attacks. They have no gradient of the victim, so they stay outside the loop.

A search is a generator. It yields a perturbation in levels, and is sent whether that fooled the victim.
"""

import hashlib
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

T = TypeVar("T")
Search = Generator[Tensor, bool, T]
Slope = Callable[[Tensor], tuple[float, Tensor]]
"""From a picture in levels to a surrogate's lead for the true class, and its gradient."""

_MOST_REPEATS = 200


@dataclass
class Inquiry:
    """Puts a search's questions to the victim as 8-bit pictures, and keeps the nearest one that fooled it."""

    clean: Tensor
    fools: Callable[[Tensor], bool]
    queries: int = 0
    best: Tensor | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    """The count of queries and the L2 distance, in [0, 1] units, at each improvement."""

    def ask(self, search: Search[object], budget: int) -> Iterator[None]:
        """Yield after each real query. A picture that was asked about before costs nothing."""
        answers: dict[bytes, bool] = {}
        answer, repeats = None, 0
        while self.queries < budget and repeats < _MOST_REPEATS:
            try:
                delta = search.send(answer)  # type: ignore[arg-type]
            except StopIteration:
                return
            picture = (self.clean + delta).round().clamp(0, 255).to(torch.uint8)
            key = hashlib.sha256(picture.contiguous().numpy().data).digest()
            if key in answers:
                answer, repeats = answers[key], repeats + 1
                continue
            answers[key] = answer = self.fools(picture)
            self.queries, repeats = self.queries + 1, 0
            distance = (picture - self.clean).norm().item() / 255
            if answer and (not self.curve or distance < self.curve[-1][1]):
                self.best = picture
                self.curve.append((self.queries, distance))
            yield


def _within_range(clean: Tensor, delta: Tensor) -> Tensor:
    return (clean + delta).clamp(0, 255) - clean


def from_noise(clean: Tensor, generator: torch.Generator) -> Search[Tensor | None]:
    """Stronger and stronger noise, and then plain colours, for a model that takes all noise for the true class."""
    for doublings in range(1, 20):
        delta = _within_range(clean, 2 ** (1 + doublings / 2) * torch.randn(clean.shape, generator=generator))
        if (yield delta):
            return delta
    for _ in range(50):
        delta = 255 * torch.rand(3, 1, 1, generator=generator) - clean
        if (yield delta):
            return delta
    return None


def from_gradients(clean: Tensor, slope: Slope, generator: torch.Generator, steps: int = 60) -> Search[Tensor | None]:
    """CISA's start: down a surrogate's gradient, taken under noise, in steps set by the distance to its boundary."""
    delta, velocity, stride = torch.zeros_like(clean), torch.zeros_like(clean), 0.0
    for _ in range(steps):
        lead, gradient = slope(clean + delta + 4 * torch.randn(clean.shape, generator=generator))
        steepness = max(gradient.norm().item(), 1e-30)
        # The victim's boundary lies beyond the surrogate's, so the stride grows while the victim holds out.
        stride = 1.08 * stride or max(1, lead) / steepness
        velocity = 0.7 * velocity + gradient / steepness
        delta = _within_range(clean, delta - stride * velocity / velocity.norm().clamp(min=1e-30))
        if (yield delta):
            return delta
    return None


def shortened(delta: Tensor, halvings: int = 7) -> Search[Tensor]:
    """Bisect the line from the clean picture."""
    low, high = 0.0, 1.0
    for _ in range(halvings):
        middle = (low + high) / 2
        low, high = (low, middle) if (yield middle * delta) else (middle, high)
    return high * delta


def patchwise_removal(delta: Tensor) -> Search[Tensor]:
    """PAR (Shi et al. 2022): clear one cell after another, the noisiest first, on grids from 4 x 4 to 32 x 32."""
    for cells in (4, 8, 16, 32):
        down, across = (
            [slice(n * side // cells, (n + 1) * side // cells) for n in range(cells)] for side in delta.shape[1:]
        )
        held = [(delta[:, rows, columns].norm().item(), rows, columns) for rows, columns in product(down, across)]
        for amount, rows, columns in sorted(held, key=lambda cell: -cell[0]):
            if amount:
                cleared = delta.clone()
                cleared[:, rows, columns] = 0
                delta = cleared if (yield cleared) else delta
    return (yield from shortened(delta))


def customised_sampling(clean: Tensor, delta: Tensor, generator: torch.Generator) -> Search[None]:
    """CISA's compression (Shi et al. 2022): random steps, each pixel's variance following the noise that it holds.

    A step that fools is taken even if it lengthens the noise a little, and failed steps push later ones away.
    """
    shrink, failed = 0.004, torch.zeros_like(delta)
    shortest = delta.norm()
    coarse = [math.ceil(side / 4) for side in delta.shape[1:]]
    while True:
        draw = F.interpolate(torch.randn(1, 3, *coarse, generator=generator), delta.shape[1:], mode="bilinear")[0]
        sideways = delta.abs() * draw
        sideways = sideways / sideways.norm().clamp(min=1e-30) - 0.1 * failed
        moved = delta + 0.1 * delta.norm() * sideways
        relaxed = 1 + 0.002 * torch.rand((), generator=generator) * (delta.norm() < 1.01 * shortest)
        moved = _within_range(clean, moved * (1 - shrink) * relaxed * delta.norm() / moved.norm().clamp(min=1e-30))
        if (yield moved):
            delta, shortest, shrink, failed = moved, shortest.minimum(moved.norm()), min(0.1, 1.3 * shrink), failed / 2
        else:
            shrink, failed = max(1e-4, 0.9 * shrink), 0.9 * failed + sideways
