"""What lies in each row of a pass through the model, and the randomness that belongs to it."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.tensors import sent


@dataclass(frozen=True)
class Rows:
    members: Tensor
    """Each row's place in the batch, on the device."""
    places: Sequence[int]
    """The same, on the host."""
    copies: Sequence[int]
    """Which of its image's copies in this step each row is."""
    step: int
    """Counted from the attack's very beginning, also when it has been taken up again."""
    seeds: Sequence[int]
    """Of the batch's images."""

    @classmethod
    def first(cls, device: torch.device) -> "Rows":
        """The batch's first image alone."""
        return cls(torch.zeros(1, dtype=torch.long, device=device), [0], [0], 0, [0])

    def generators(self, purpose: str, by_copy: bool = True) -> list[torch.Generator]:
        """One for each row. They depend on nothing but the image, the step and the copy, so a view can be repeated."""
        names = (f"{purpose} {self.step} {copy * by_copy}".encode() for copy in self.copies)
        return [
            torch.Generator().manual_seed(zlib.crc32(name, self.seeds[place]))
            for name, place in zip(names, self.places, strict=True)
        ]

    def uniform(self, purpose: str, *shape: int) -> Tensor:
        """Numbers from 0 to 1, in this shape for each row."""
        draws = [torch.rand(shape, generator=generator) for generator in self.generators(purpose)]
        return sent(torch.stack(draws), self.members.device)
