"""What is learned, and what limits it.

A perturbation is counted in 8-bit levels. The model is only ever shown its rounded form, so what
the loop measures is what the saved file holds.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.tensors import sent


def per_image(values: Tensor) -> Tensor:
    """Shape one value per image so that it broadcasts over the pixels."""
    return values[:, None, None, None]


def _norm(x: Tensor) -> Tensor:
    return per_image(torch.linalg.vector_norm(x.flatten(1), dim=1))


class PerImage(ABC):
    """One perturbation for each image, within `eps` levels of it.

    Images of different sizes are padded to a common one. The padding has no room to move.
    """

    def __init__(self, images: Sequence[Tensor], eps: float) -> None:
        self.eps = eps
        self.shapes = [image.shape for image in images]
        self.clean = self.stack(images)
        self._low, self._high = -self.clean, self.stack([255 - image for image in images])

    def stack(self, images: Sequence[Tensor]) -> Tensor:
        _, height, width = map(max, zip(*self.shapes, strict=True))
        padded = [F.pad(image, (0, width - image.shape[2], 0, height - image.shape[1])) for image in images]
        return torch.stack(padded).float().contiguous()

    def unstack(self, batch: Tensor) -> list[Tensor]:
        return [image[:, :height, :width] for image, (_, height, width) in zip(batch, self.shapes, strict=True)]

    def confine(self, masks: Sequence[Tensor]) -> None:
        """Leave each image room to move only where its mask, 1 x H x W, is true."""
        free = self.stack(masks).to(self.clean.device)
        self._low, self._high = free * self._low, free * self._high

    def noise(self, generators: Sequence[torch.Generator]) -> Tensor:
        """A random start that depends on each image's own seed, and not on its neighbours."""
        draws = [self._draw(shape, generator) for shape, generator in zip(self.shapes, generators, strict=True)]
        return sent(self.stack(draws), self.clean.device)

    @abstractmethod
    def _draw(self, shape: torch.Size, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def steepest(self, direction: Tensor) -> Tensor:
        """The step of unit norm that goes furthest in `direction`."""

    @abstractmethod
    def unit(self, direction: Tensor) -> Tensor:
        """Bring a direction whose entries are around ±1 to about unit norm, keeping its shape."""

    @abstractmethod
    def project(self, delta: Tensor) -> Tensor:
        """Return to the budget, and to the range of a pixel."""

    @abstractmethod
    def levels(self, delta: Tensor) -> Tensor:
        """The perturbed images in whole levels, still within the budget."""


class Linf(PerImage):
    def __init__(self, images: Sequence[Tensor], eps: float) -> None:
        super().__init__(images, eps)
        self._low, self._high = self._low.clamp(min=-int(eps)), self._high.clamp(max=int(eps))

    def _draw(self, shape: torch.Size, generator: torch.Generator) -> Tensor:
        return torch.empty(shape).uniform_(-self.eps, self.eps, generator=generator)

    def steepest(self, direction: Tensor) -> Tensor:
        return direction.sign()

    def unit(self, direction: Tensor) -> Tensor:
        return direction

    def project(self, delta: Tensor) -> Tensor:
        return delta.clamp(self._low, self._high)

    def levels(self, delta: Tensor) -> Tensor:
        return delta.round().add_(self.clean)


class L2(PerImage):
    def _draw(self, shape: torch.Size, generator: torch.Generator) -> Tensor:
        direction = torch.randn(shape, generator=generator)
        scale: Tensor = self.eps * torch.rand((), generator=generator) / direction.norm()
        return direction * scale

    def steepest(self, direction: Tensor) -> Tensor:
        # Scaled first, because the square of a confident model's gradient underflows.
        direction = direction / per_image(direction.abs().flatten(1).amax(1)).clamp(min=1e-37)
        return direction / _norm(direction).clamp(min=1)

    def unit(self, direction: Tensor) -> Tensor:
        return self.steepest(direction)

    def project(self, delta: Tensor) -> Tensor:
        delta = delta.clamp(self._low, self._high)
        return delta * (self.eps / _norm(delta)).clamp(max=1)

    def levels(self, delta: Tensor) -> Tensor:
        """Round at the scale that keeps the most of the norm without passing it.

        Plain rounding would overshoot a large budget and erase a small one, which is spread at
        less than half a level a pixel.
        """
        limit = _norm(delta).clamp(max=self.eps).square()
        best, log_scale, width = torch.zeros_like(delta), torch.zeros_like(limit), 3.0
        for _ in range(12):
            whole = (delta * log_scale.exp()).round_().clamp_(self._low, self._high)
            fits = per_image(whole.square().flatten(1).sum(1)) <= limit * (1 - 1e-6)
            best = torch.where(fits, whole, best)
            log_scale += torch.where(fits, width, -width)
            width /= 2
        return self.clean + best
