"""The one loop behind every gradient attack."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from workbench.engine.perturbations import PerImage, per_image
from workbench.engine.updates import Update


class Score(NamedTuple):
    """An objective's view of some images, one value for each."""

    loss: Tensor
    """To be lowered, and differentiable."""
    success: Tensor
    """An estimate, from 0 to 1."""
    rank: Tensor
    """Compares an image's steps with one another. The lowest is kept."""
    done: Tensor
    """The image is good enough to stop early."""


# Both take images in [0, 1], and say which members of the batch those are.
View = Callable[[Tensor, Tensor], Tensor]
Objective = Callable[[Tensor, Tensor], Score]


class Rival(Protocol):
    """A second variable, which moves to raise the loss."""

    def variables(self, step: int) -> Sequence[Tensor]:
        """The tensors that took part in the latest score and are due to move."""

    def ascend(self, variables: Sequence[Tensor], gradients: Sequence[Tensor]) -> None: ...


@dataclass(frozen=True)
class Attack:
    """A choice of parts."""

    perturbation: PerImage
    views: Sequence[View]
    objective: Objective
    update: Update
    start: Tensor
    steps: int
    step_size: Callable[[int], float]
    early_stop: bool = False
    keep_last: bool = False
    """Finish on the last step's image, as published methods do, rather than on the best one."""
    rival: Rival | None = None


class State(NamedTuple):
    """The batch after `step` updates. Images are in whole levels."""

    step: int
    current: Tensor
    best: Tensor
    loss: Tensor
    success: Tensor
    steps_used: Tensor
    finished: Tensor


class _Point:
    """The objective at one perturbation. The backward pass runs only if the gradient is asked for."""

    def __init__(self, attack: Attack, delta: Tensor, members: Tensor, step: int) -> None:
        self.delta, self._members, self._rival = delta, members, attack.rival
        self.levels = attack.perturbation.levels(delta)
        # The gradient is taken at the rounded image, and passes straight through the rounding.
        self._x = x = (self.levels[members] / 255).requires_grad_()
        with torch.enable_grad():
            for view in attack.views:
                x = view(x, members)
            self.score = attack.objective(x, members)
        self._variables = attack.rival.variables(step) if attack.rival else ()

    @property
    def loss(self) -> Tensor:
        return self.delta.new_zeros(len(self.delta)).index_copy_(0, self._members, self.score.loss.detach())

    @cached_property
    def gradient(self) -> Tensor:
        loss = self.score.loss
        own, *others = torch.autograd.grad(loss, [self._x, *self._variables], torch.ones_like(loss))
        if self._rival:
            self._rival.ascend(self._variables, others)
        return torch.zeros_like(self.delta).index_copy_(0, self._members, own.nan_to_num(0, 0, 0))


def optimise(attack: Attack) -> Iterator[State]:
    """Yield the state before the first update and after each one. To stop, stop asking."""
    space = attack.perturbation
    delta = space.project(attack.start)
    count, device = len(delta), delta.device
    members = torch.arange(count, device=device)
    best, best_rank = space.levels(delta), torch.full((count,), torch.inf, device=device)
    loss, success, used = (torch.zeros(count, device=device) for _ in range(3))
    finished = torch.zeros(count, dtype=torch.bool, device=device)

    def at(point: Tensor) -> _Point:
        return here if point is here.delta else _Point(attack, point, members, step)

    for step in range(attack.steps + 1):
        last = step == attack.steps
        used = used.masked_fill(~finished, step)
        if last and attack.keep_last:
            best = torch.where(per_image(finished), best, space.levels(delta))
            yield State(step, best, best, loss, success, used, torch.ones_like(finished))
            return

        here = _Point(attack, delta, members, step)
        loss = torch.where(finished, loss, here.loss)
        success = success.index_copy(0, members, here.score.success.float())
        rank = best_rank.index_copy(0, members, here.score.rank.detach())
        done = torch.zeros_like(finished).index_copy_(0, members, here.score.done & attack.early_stop)
        best = torch.where(per_image((rank < best_rank) | done), here.levels, best)
        best_rank = torch.fmin(rank, best_rank)
        finished = finished | done | last
        yield State(step, here.levels, best, loss, success, used, finished)

        if attack.early_stop:
            members = (~finished).nonzero()[:, 0]
        if last or not len(members):
            return
        delta = space.project(delta + attack.step_size(step) * attack.update(delta, at))
