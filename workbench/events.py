"""What a run reports as it goes. Events are plain and picklable, so they can cross processes."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Status:
    """Work other than stepping: downloading, loading, judging."""

    message: str
    fraction: float | None = None


@dataclass(frozen=True)
class Notice:
    """Something to keep in view, such as how long a sweep will take."""

    message: str


@dataclass(frozen=True)
class Preview:
    """The image as it stands, and what the tuned model makes of it."""

    jpeg: bytes
    outputs: list[tuple[str, str]] = field(default_factory=list)
    extras: list[tuple[bytes, str]] = field(default_factory=list)
    """More JPEGs, each with its caption."""


@dataclass(frozen=True)
class Progress:
    """One step of the attack. Its loss and success are estimates; only the judge's figures count."""

    step: int
    steps: int
    images_done: int
    images: int
    loss: float | None
    success: float | None
    fraction: float
    seconds_left: float | None
    """At most this long: an attack may stop early."""
    preview: Preview | None = None
    validation: tuple[float, float] | None = None
    """Loss and success on held-out pictures, at the steps that measure them."""
    stage: str = ""
    scores: tuple[float, ...] = ()
    """A concept's score under its attack, and under BIM."""
    by_query: bool = False
    """The steps are queries, and the loss is the L2 distance of the nearest image that fooled."""


@dataclass(frozen=True)
class Started:
    """From now on there is a folder, from which an interrupted run can go on."""

    folder: Path


@dataclass(frozen=True)
class Finished:
    folder: Path


@dataclass(frozen=True)
class Answered:
    """A question put to both images of a finished run."""

    prompt: str
    clean: str
    adversarial: str


@dataclass(frozen=True)
class Listed:
    layers: list[str]


Event = Status | Notice | Progress | Started | Finished | Answered | Listed


def leisure(seconds: float) -> float:
    """How many times less often to draw a job that has run for so long. On a CPU, drawing slows the job."""
    return min(4, max(1, seconds / 15))


def retold(steps: Generator[Any, None, R], telling: T) -> Generator[T, None, R]:
    """Yield something else at each of a generator's steps, and return what it returns."""
    with closing(steps):
        try:
            while True:
                next(steps)
                yield telling
        except StopIteration as ended:
            result: R = ended.value
            return result
