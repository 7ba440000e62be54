"""The loop for a perturbation that many pictures share, where each step sees only a few of them.

Its steps are noisy, so what is validated and kept is their running average.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from workbench.engine.loop import Attack, optimise

_SMOOTHING_STEPS = 50
_PATIENCE = 12


class Point(NamedTuple):
    step: int
    loss: float
    success: float


@dataclass
class Training:
    """All that is needed to go on from here. The tensors are in levels."""

    average: Tensor
    best: Tensor
    step: int = 0
    smoothed: list[Point] = field(default_factory=list)
    """Training's running means, at each validation."""
    validated: list[Point] = field(default_factory=list)
    done: bool = False

    @classmethod
    def starting_from(cls, levels: Tensor) -> Self:
        return cls(levels, levels.round())

    @property
    def best_point(self) -> Point:
        return min(reversed(self.validated), key=lambda point: point.loss)


class Stage(NamedTuple):
    """A stretch of training with one choice of parts."""

    attack: Attack
    validate_every: int
    enough: float | None = None
    """With all of validation won, the running success that ends training. None never ends it early."""


class Course(Protocol):
    steps: int

    def stage(self, state: Training) -> Stage:
        """What is left of the stage that holds the next step."""

    def validate(self, levels: Tensor) -> tuple[float, float]:
        """Loss and success on held-out cases, always the same ones."""


def train(course: Course, state: Training, stop: Callable[[], bool]) -> Iterator[Point]:
    """Advance `state`, yielding training's running means after each step."""
    running, stopping = state.smoothed[-1] if state.smoothed else Point(0, 0, 0), False
    while not (state.done or stopping):
        stage, first = course.stage(state), state.step
        for moved in optimise(stage.attack):
            state.step = first + moved.step
            # The means cover the latest part of the stage, so that its start is soon forgotten.
            state.average = torch.lerp(state.average, moved.current, max(0.01, 12 / (moved.step + 12)))
            share = max(1 / _SMOOTHING_STEPS, 4 / (moved.step + 4))
            pairs = zip(running[1:], (moved.loss.item(), moved.success.item()), strict=True)
            running = Point(state.step, *(old + share * (new - old) for old, new in pairs))
            stopping = stop()
            if stopping or (moved.step and (moved.step == stage.attack.steps or not state.step % stage.validate_every)):
                _validate(course, state, running)
                state.done = state.step == course.steps or _has_converged(
                    state, stage, moved.step, first + stage.attack.steps == course.steps
                )
            if moved.step or not first or stopping:
                yield running
            if state.done or stopping:
                break


def _validate(course: Course, state: Training, running: Point) -> None:
    candidate = state.average.round()
    state.smoothed.append(running)
    state.validated.append(Point(state.step, *course.validate(candidate)))
    if state.best_point is state.validated[-1]:
        state.best = candidate


def _has_converged(state: Training, stage: Stage, steps_in_stage: int, last: bool) -> bool:
    if stage.enough is None or steps_in_stage < _SMOOTHING_STEPS:
        return False
    won = state.validated[-1].success == 1 and state.smoothed[-1].success >= stage.enough
    stale = min(steps_in_stage, state.step - state.best_point.step) >= _PATIENCE * stage.validate_every
    return won or (last and stale)
