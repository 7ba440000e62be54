"""How gradients become a step. State is kept per pixel, so the images of a batch stay independent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from workbench.engine.perturbations import per_image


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
