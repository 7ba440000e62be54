"""Which prompts a step trains on, and how they fight back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import torch
from torch import Tensor


@dataclass
class PromptShifts:
    """CroPA's second variable: a shift of each prompt's embeddings that works against the image."""

    blank: Callable[[str], Tensor]
    every: int
    step_size: float
    limit: float
    _shifts: dict[str, Tensor] = field(default_factory=dict)
    _in_use: dict[str, Tensor] = field(default_factory=dict)

    def of(self, prompts: Sequence[str]) -> dict[str, Tensor]:
        shifts = {p: self._shifts.setdefault(p, self.blank(p).requires_grad_()) for p in prompts}
        self._in_use |= shifts
        return shifts

    def variables(self, step: int) -> list[Tensor]:
        used, self._in_use = self._in_use, {}
        return list(used.values()) if (step + 1) % self.every == 0 else []

    @torch.no_grad()
    def ascend(self, variables: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        for shift, gradient in zip(variables, gradients, strict=True):
            shift.add_(self.step_size * gradient.sign()).clamp_(-self.limit, self.limit)


@dataclass
class Deck:
    """Deals training prompts: fresh ones, and up to `repeats` of those that did worse than their batch."""

    fresh: Iterator[str]
    size: int
    repeats: int = 0
    _hard: dict[str, None] = field(default_factory=dict)
    _noted: tuple[Sequence[str], Tensor] | None = None

    def deal(self) -> tuple[list[str], int]:
        """Return the prompts, and how many at their start are repeats."""
        if self._noted:
            self._sort_out(self._noted[0], self._noted[1].tolist())
        self._noted = None
        hand = dict.fromkeys(islice(self._hard, self.repeats))
        repeated = len(hand)
        while len(hand) < self.size:
            hand[next(self.fresh)] = None
        return list(hand), repeated

    def note(self, prompts: Sequence[str], losses: Tensor) -> None:
        """They are read at the next deal, so that the step which gave them does not wait."""
        self._noted = (prompts, losses) if self.repeats else None

    def _sort_out(self, prompts: Sequence[str], losses: list[float]) -> None:
        """Put the hard prompts at the back of the line for repeats, and release the others."""
        mean = sum(losses) / len(losses)
        for prompt, loss in zip(prompts, losses, strict=True):
            self._hard.pop(prompt, None)
            if loss > mean:
                self._hard[prompt] = None
