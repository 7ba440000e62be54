"""What the runner needs from a kind of run, once its models are loaded and its inputs checked."""

import gc
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import torch

from workbench.errors import out_of_memory
from workbench.events import Preview, Progress, Status, leisure
from workbench.models.device import Hardware
from workbench.models.identity import Identity
from workbench.runs.folder import Run
from workbench.runs.records import Ending

T = TypeVar("T")

CHECKPOINT_SECONDS = 5
TRAINING = ""
"""Stands for a shared perturbation, where a picture's stem would."""
_READ_SECONDS = 0.2
_PREVIEW_SECONDS = 1
# A preview runs the model. Where that is slow, previews come less often, to stay this share of the time.
_PREVIEW_SHARE = 1 / 8


@dataclass
class Watch:
    """The clock of an attack, and whoever is watching it."""

    stop: Callable[[], bool]
    previews: bool
    time_limit: float | None
    cuts: Mapping[str, float] | None = None
    """For a repeat of a stopped run: the pictures that it reached, and the step at which each was cut off."""
    began: float = field(default_factory=time.monotonic)
    _next_preview: float = 0
    _next_read: float = 0
    _first_report: tuple[float, float] | None = None
    """When, and how much was done by then. The pace is measured from there, past the warm-up."""

    def interruption(self, step: int = 0, stems: Iterable[str] = ()) -> Ending | None:
        if self.cuts and any(step >= self.cuts.get(stem, math.inf) for stem in stems):
            return "stopped"
        if self.time_limit and time.monotonic() - self.began >= self.time_limit:
            return "time-limit"
        return "stopped" if self.stop() else None

    def may_read(self, device: torch.device) -> bool:
        """Reading from a card makes the host wait, so there only a sample of the steps is reported."""
        if device.type != "cpu" and self.cuts is None and time.monotonic() < self._next_read:
            return False
        self._next_read = time.monotonic() + _READ_SECONDS
        return True

    def stop_judging(self, after_a_stop: float) -> Callable[[int], bool]:
        """A test for ending the judge, given how many it has done.

        A Stop during the attack asks for a verdict, on up to `after_a_stop` pictures. A later one ends that too.
        """
        at_least = after_a_stop if self.stop() else 1
        return lambda judged: judged >= at_least and self.stop()

    def seconds_left(self, done: float, total: float) -> float | None:
        now, left = time.monotonic(), None
        self._first_report = first_time, first_done = self._first_report or (now, done)
        if done > first_done:
            left = (now - first_time) / (done - first_done) * (total - done)
        if limit := self.time_limit:
            left = max(0, min(self.began + limit - now, limit if left is None else left))
        return left

    def preview(self, draw: Callable[[], Preview]) -> Preview | None:
        """Draw a preview, if one is wanted and due."""
        now = time.monotonic()
        if not self.previews or now < self._next_preview:
            return None
        preview = draw()
        pause = max(_PREVIEW_SECONDS, (time.monotonic() - now) / _PREVIEW_SHARE)
        self._next_preview = now + pause * leisure(now - self.began)
        return preview


class Model(Protocol):
    identity: Identity
    hardware: Hardware


class Work(ABC):
    """Both phases take up what an earlier attempt left, and return whether they came to their end."""

    models: Sequence[Model]
    count: int
    """Of the pictures or videos to judge."""
    inputs: Any = None
    """Whatever else the result depends on and the settings only point to, such as a file's contents."""
    stated: Mapping[str, Any] = {}
    """Settings that were left open, as they turned out."""

    def notes(self) -> list[str]:
        """What a reader of the result must know of how it came about."""
        return []

    def check_unchanged(self, run: Run) -> None:  # noqa: B027
        """Refuse to go on with an earlier run if an input that `inputs` does not cover has changed."""

    def attack(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        yield from ()
        return True

    @abstractmethod
    def judge(self, run: Run, watch: Watch) -> Generator[Status, None, bool]: ...

    @abstractmethod
    def conclude(self, run: Run) -> None:
        """Set the summary, and write `results.csv`."""


def within_memory(
    attempt: Callable[[], Generator[Progress, None, T]], economise: Callable[[], str | None]
) -> Generator[Progress | Status, None, T]:
    """Try again in a thriftier way each time memory runs out. An attempt must go on from where the last one got."""
    while True:
        try:
            return (yield from attempt())
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error) or not (change := economise()):
                raise
        gc.collect()  # Out here, the error no longer holds the step's tensors.
        torch.cuda.empty_cache()
        yield Status(f"Memory ran out. Going on with less: {change}")
