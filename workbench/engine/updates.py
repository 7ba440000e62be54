"""How gradients become a step. State is kept per pixel, so the images of a batch stay independent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from workbench.engine.perturbations import PerImage, per_image


class Slope(Protocol):
    """The objective at one point."""

    @property
    def loss(self) -> Tensor: ...

    @property
    def gradient(self) -> Tensor: ...


SlopeAt = Callable[[Tensor], Slope]
Shape = Callable[[Tensor], Tensor]


class Update(Protocol):
    def __call__(self, delta: Tensor, at: SlopeAt, /) -> Tensor:
        """Return a move of about unit norm that lowers the loss. `at` may be asked about any point."""


def _normalised(gradient: Tensor) -> Tensor:
    return gradient / per_image(gradient.abs().flatten(1).mean(1)).clamp(min=1e-37)


@dataclass
class Steepest:
    """Sign steps under L∞, normalised ones under L2: FGSM, BIM and PGD."""

    steepest: Shape

    def __call__(self, delta: Tensor, at: SlopeAt) -> Tensor:
        return -self.steepest(at(delta).gradient)


@dataclass
class Momentum:
    """MI-FGSM's update (Dong et al. 2018)."""

    steepest: Shape
    decay: float
    _velocity: Tensor | float = 0

    def __call__(self, delta: Tensor, at: SlopeAt) -> Tensor:
        self._velocity = self.decay * self._velocity + _normalised(at(delta).gradient)
        return -self.steepest(self._velocity)

    def ahead(self, step_size: float, delta: Tensor) -> Tensor:
        """NI-FGSM (Lin et al. 2020) takes the gradient where the velocity is about to lead."""
        return delta - step_size * self.decay * self._velocity


class _Known(NamedTuple):
    loss: Tensor
    gradient: Tensor


@dataclass
class VarianceTuned:
    """VMI-FGSM (Wang and He 2021): add how the last step's gradient differed from those around it."""

    update: Update
    neighbours: int
    draw: Callable[[], Tensor]
    """A random offset for each image."""
    _variance: Tensor | float = 0

    def __call__(self, delta: Tensor, at: SlopeAt) -> Tensor:
        here = at(delta)
        tuned = here.gradient + self._variance
        around = sum(at(delta + self.draw()).gradient for _ in range(self.neighbours))
        self._variance = around / self.neighbours - here.gradient
        return self.update(delta, lambda _: _Known(here.loss, tuned))


@dataclass
class Adam:
    """Adam on gradients of equal size: a vision encoder's vary a hundredfold from step to step."""

    unit: Shape
    decay: float
    square_decay: float = 0.99
    _mean: Tensor | float = 0
    _square: Tensor | float = 0
    _steps: int = 0

    def __call__(self, delta: Tensor, at: SlopeAt) -> Tensor:
        gradient = _normalised(at(delta).gradient)
        self._steps += 1
        self._mean = self.decay * self._mean + (1 - self.decay) * gradient
        self._square = self.square_decay * self._square + (1 - self.square_decay) * gradient.square()
        deviation = torch.sqrt(self._square / (1 - self.square_decay**self._steps))
        return -self.unit(self._mean / (1 - self.decay**self._steps) / (deviation + 1e-8))


class AutoPgd:
    """Croce and Hein 2020. Each image's step halves when its loss has ceased to fall, and it goes back to its best.

    Its move has its own size, so the attack's step size must be 1.
    """

    def __init__(self, space: PerImage, steps: int) -> None:
        self._space, self._step, self._steps = space, 0, steps
        self._span = self._due = max(1, int(0.22 * steps))

    def _begin(self, delta: Tensor, loss: Tensor, gradient: Tensor) -> None:
        self._before = self._best = delta
        self._best_gradient = gradient
        self._loss = self._best_loss = self._checked_loss = loss
        self._size, self._falls = torch.full_like(loss, 2 * self._space.eps), torch.zeros_like(loss)
        self._halved = torch.ones_like(loss, dtype=torch.bool)

    def __call__(self, delta: Tensor, at: SlopeAt) -> Tensor:
        here = at(delta)
        point, loss, gradient = delta, per_image(here.loss), here.gradient
        if not self._step:
            self._begin(delta, loss, gradient)
        better = loss < self._best_loss
        self._best = torch.where(better, delta, self._best)
        self._best_gradient = torch.where(better, gradient, self._best_gradient)
        self._best_loss, self._falls, self._loss = loss.fmin(self._best_loss), self._falls + (loss < self._loss), loss
        if self._step == self._due:
            halve = (self._falls <= 0.75 * self._span) | (~self._halved & (self._best_loss >= self._checked_loss))
            self._size = torch.where(halve, self._size / 2, self._size)
            point, gradient = torch.where(halve, self._best, delta), torch.where(halve, self._best_gradient, gradient)
            self._halved, self._checked_loss, self._falls = halve, self._best_loss, torch.zeros_like(loss)
            self._span = max(self._span - max(1, int(0.03 * self._steps)), int(0.06 * self._steps), 1)
            self._due += self._span
        goal = self._space.project(point - self._size * self._space.steepest(gradient))
        if self._step:
            goal = point + 0.75 * (goal - point) + 0.25 * (point - self._before)
        self._before, self._step = point, self._step + 1
        return goal - delta


class RandomSquares:
    """The Square attack (Andriushchenko et al. 2020), under L∞. It asks for losses and never for a gradient.

    Its move has its own size, so the attack's step size must be 1.
    """

    def __init__(self, space: PerImage, steps: int, seeds: Sequence[int]) -> None:
        self._space, self._step, self._steps = space, 0, steps
        draws = [torch.rand(steps, 5, generator=torch.Generator().manual_seed(seed)) for seed in seeds]
        self._draws = torch.stack(draws, 1).to(space.clean.device)[..., None, None]
        self._sides = space.clean.new_tensor([shape[1:] for shape in space.shapes])[..., None, None]

    def __call__(self, delta: Tensor, at: SlopeAt) -> Tensor:
        loss = per_image(at(delta).loss)
        if not self._step:
            self._best, self._best_loss = delta, loss
        self._best = torch.where(loss < self._best_loss, delta, self._best)
        self._best_loss, draw = loss.fmin(self._best_loss), self._draws[self._step]
        share = 0.8 * 2 ** (-9 * math.sqrt(self._step / self._steps))
        side = (share * self._sides.prod(1, keepdim=True)).sqrt().round().clamp(min=1).minimum(self._sides)
        first = (draw[:, :2] * (self._sides - side + 1)).floor()
        down, across = (torch.arange(length, device=delta.device) for length in delta.shape[2:])
        down, across = down[:, None] - first[:, :1], across - first[:, 1:]
        inside = (down >= 0) & (down < side[:, :1]) & (across >= 0) & (across < side[:, 1:])
        self._step += 1
        return torch.where(inside, self._space.eps * (draw[:, 2:] - 0.5).sign(), self._best) - delta
