"""The one loop behind every gradient attack."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from workbench.engine.perturbations import PerImage, per_image
from workbench.engine.rows import Rows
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


# Both take images in [0, 1], and say which those are.
View = Callable[[Tensor, Rows], Tensor]
Objective = Callable[[Tensor, Rows], Score]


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
    seeds: Sequence[int] = ()
    """Each image's, for the views that are random."""
    first_step: int = 0
    copies: int = 1
    """Of each image in a step. Their gradients are summed."""
    rows_at_once: int = 1
    """Copies share a pass, up to this many images in all."""
    ahead: Callable[[Tensor], Tensor] | None = None
    """From the perturbation to the point where its gradient is taken."""
    referee: Objective | None = None
    """Scores the plain image, where the objective is shown something else."""


class State(NamedTuple):
    """The batch after `step` updates. Images are in whole levels."""

    step: int
    current: Tensor
    best: Tensor
    loss: Tensor
    success: Tensor
    steps_used: Tensor
    finished: Tensor


@dataclass
class _Scale:
    """Keeps small gradients within fp16's range. As a power of two, it changes nothing in the other dtypes."""

    factor: Tensor

    def gradients(self, loss: Tensor, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The first is scaled back. Where it overflowed it is zero, and later ones are scaled less."""
        first, *others = torch.autograd.grad(loss, inputs, self.factor.expand_as(loss))
        factor = self.factor
        self.factor = torch.where(first.sum().isfinite(), factor, (factor / 16).clamp(min=1 / 16))
        return (first / factor).nan_to_num_(0, 0, 0), *others


class _Point:
    """The objective at one perturbation. The last backward pass runs only if the gradient is asked for."""

    _loss: Tensor

    def __init__(self, attack: Attack, delta: Tensor, rows: Rows, step: int, scale: _Scale) -> None:
        self._delta, self._members, self._rival, self._scale = delta, rows.members, attack.rival, scale
        self.levels = attack.perturbation.levels(delta)
        # The gradient is taken at the rounded image, and passes straight through the rounding.
        self._x = (_of_members(self.levels, rows) / 255).requires_grad_()
        self._earlier: Tensor | None = None
        scores: list[Score] = []
        count = len(rows.places)
        at_once = max(1, attack.rows_at_once // count)
        for first in range(0, attack.copies, at_once):
            if scores:
                self._earlier = self._with_earlier(scale.gradients(self._loss, [self._x])[0])
            copies = range(first, min(first + at_once, attack.copies))
            own = replace(
                rows,
                members=rows.members.repeat(len(copies)),
                places=[*rows.places] * len(copies),
                copies=[copy for copy in copies for _ in range(count)],
            )
            with torch.enable_grad():
                x = self._x.repeat(len(copies), 1, 1, 1) if len(copies) > 1 else self._x
                for view in attack.views:
                    x = view(x, own)
                scores.append(attack.objective(x, own))
            self._loss = scores[-1].loss
        loss, success, rank, done = (torch.cat(parts).detach().view(-1, count) for parts in zip(*scores, strict=True))
        self.score = Score(loss.mean(0), success.float().mean(0), rank.mean(0), done.all(0))
        self._variables = attack.rival.variables(step) if attack.rival else ()

    @property
    def loss(self) -> Tensor:
        return self._delta.new_zeros(len(self._delta)).index_copy_(0, self._members, self.score.loss)

    @cached_property
    def gradient(self) -> Tensor:
        own, *others = self._scale.gradients(self._loss, [self._x, *self._variables])
        if self._rival:
            self._rival.ascend(self._variables, others)
        own = self._with_earlier(own)
        return own if len(own) == len(self._delta) else torch.zeros_like(self._delta).index_copy_(0, self._members, own)

    def _with_earlier(self, gradient: Tensor) -> Tensor:
        return gradient if self._earlier is None else gradient.add_(self._earlier)


def _of_members(batch: Tensor, rows: Rows) -> Tensor:
    return batch if len(rows.places) == len(batch) else batch[rows.members]


def _plain_score(attack: Attack, here: _Point, current: Tensor, rows: Rows) -> Score:
    """What decides which step is kept, and when to stop."""
    if not attack.referee:
        return here.score
    if attack.keep_last and not attack.early_stop:  # No pass is needed: later is better.
        return here.score._replace(rank=torch.full_like(here.score.rank, -rows.step))
    with torch.no_grad():
        return attack.referee(_of_members(current, rows) / 255, rows)


def optimise(attack: Attack) -> Iterator[State]:
    """Yield the state before the first update and after each one. To stop, stop asking."""
    space = attack.perturbation
    delta = space.project(attack.start)
    count, device = len(delta), delta.device
    members, places = torch.arange(count, device=device), list(range(count))
    best, best_rank = space.levels(delta), torch.full((count,), torch.inf, device=device)
    loss, success, used = (torch.zeros(count, device=device) for _ in range(3))
    finished = torch.zeros(count, dtype=torch.bool, device=device)
    scale = _Scale(torch.full((), 256.0, device=device))

    def at(point: Tensor) -> _Point:
        return here if point is delta else _Point(attack, point, rows, step, scale)

    for step in range(attack.steps + 1):
        last = step == attack.steps
        used = used.masked_fill(~finished, step)
        if last and attack.keep_last:
            best = torch.where(per_image(finished), best, space.levels(delta))
            yield State(step, best, best, loss, success, used, torch.ones_like(finished))
            return

        rows = Rows(members, places, [0] * len(places), attack.first_step + step, attack.seeds)
        here = _Point(attack, attack.ahead(delta) if attack.ahead else delta, rows, step, scale)
        current = space.levels(delta) if attack.ahead else here.levels
        score = _plain_score(attack, here, current, rows)
        loss = torch.where(finished, loss, here.loss)
        success = success.index_copy(0, members, score.success.float())
        rank = best_rank.index_copy(0, members, score.rank)
        done = torch.zeros_like(finished).index_copy_(0, members, score.done & attack.early_stop)
        best = torch.where(per_image((rank < best_rank) | done), current, best)
        best_rank = torch.fmin(rank, best_rank)
        finished = finished | done | last
        yield State(step, current, best, loss, success, used, finished)

        if attack.early_stop:  # The one read from the device, and it lies between two steps.
            members = (~finished).nonzero()[:, 0]
            places = members.tolist()
        if last or not len(members):
            return
        delta = space.project(delta.add(attack.update(delta, at), alpha=attack.step_size(step)))
