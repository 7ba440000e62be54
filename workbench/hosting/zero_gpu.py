"""Jobs on ZeroGPU, where each runs in a fork that has the card for a stated time. Only pickles and files cross over."""

import os
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path

from workbench.attacks.settings import Settings
from workbench.errors import InputError, explain
from workbench.events import Event, Status
from workbench.models import catalogue
from workbench.runs.worker import Task, TaskFailed, events_of_task, warm_up
from workbench.samples import find_samples

MOST_SECONDS = 50
"""An anonymous visitor has 120 a day, and on some cards a second counts as one and a half."""
_LEAST_SECONDS = 15
_FOR_JUDGING = 0.3
# Generous guesses at one step on one picture. They have not been measured on a card.
_STEP_SECONDS = {"vlm": 0.25, "audit": 0.1, "concept": 0.1, "patch": 0.01, "query": 0.01}
_USUAL_STEP_SECONDS = 0.03


def seconds_for(task: Task, most: float) -> int:
    """A visitor's quota must hold all that a job asks for, and a shorter one is served sooner."""
    seconds = most
    if not isinstance(task, Settings) or task.kind == "evaluate":
        seconds = _LEAST_SECONDS
    elif task.kind != "sweep" and (steps := getattr(task, "steps", None) or getattr(task, "queries", None)):
        pictures = 1
        with suppress(InputError):
            pictures = len(find_samples(dict(task)["images"]))
        passes = steps * pictures * getattr(task, "copies", 1) * (1 + getattr(task, "neighbours", 0))
        work = min(passes * _STEP_SECONDS.get(task.kind, _USUAL_STEP_SECONDS), dict(task).get("time_limit") or most)
        seconds = _LEAST_SECONDS + work / (1 - _FOR_JUDGING)
    return round(min(seconds, most))


def _in_the_fork(task: Task, previews: bool, home: Path, flag: Path, seconds: int) -> Iterator[Event | TaskFailed]:
    deadline = time.monotonic() + (1 - _FOR_JUDGING) * seconds
    os.environ["WORKBENCH_RUNS"] = str(home)
    try:
        yield from events_of_task(task, lambda: flag.exists() or time.monotonic() >= deadline, previews)
    except Exception as error:  # Only an exception's class would cross over.
        yield TaskFailed(explain(error))


class ForkedWorker:
    """Make it before the page is launched: that is when ZeroGPU looks for its functions."""

    def __init__(self, most_seconds: float) -> None:
        import spaces

        self._most, self._folder = min(most_seconds, MOST_SECONDS), tempfile.TemporaryDirectory()
        self._flag = Path(self._folder.name, "stop")
        self._on_the_card = spaces.GPU(duration=lambda *arguments: arguments[-1])(_in_the_fork)

    def perform(self, task: Task, previews: bool, home: Path) -> Iterator[Event]:
        self._flag.unlink(missing_ok=True)
        return self._events(task, previews, home)

    def _events(self, task: Task, previews: bool, home: Path) -> Iterator[Event]:
        seconds, failure = seconds_for(task, self._most), None
        try:
            with closing(_off_the_card(task)) as preparing:
                for status in preparing:
                    if self._flag.exists():
                        return
                    yield status
            yield Status(f"Asking ZeroGPU for {seconds} seconds")
            for message in self._on_the_card(task, previews, home, self._flag, seconds):
                if isinstance(message, TaskFailed):
                    failure = message
                else:
                    yield message
        except Exception as error:  # Such as a spent quota, which ZeroGPU words for the visitor.
            raise TaskFailed(getattr(error, "message", None) or explain(error)) from error
        if failure:
            raise failure

    def stop(self) -> None:
        self._flag.touch()

    def kill(self) -> None:
        """ZeroGPU does so itself."""


def _off_the_card(task: Task) -> Generator[Status, None, None]:
    """Imports and downloads come before the fork, so that they cost no quota."""
    yield Status("Starting")
    warm_up()
    from workbench.models.checkpoints import locate
    from workbench.models.yolo import is_yolo

    texts = (getattr(task, name, None) for name in ("model", "victims", "surrogate", "surrogates", "clip"))
    for name in (name for text in texts if text for name in text.replace("+", ",").split(",")):
        if not is_yolo(name.strip()):
            yield from locate(name.strip(), catalogue.CLASSIFIERS | catalogue.VLMS | catalogue.SCORERS)
