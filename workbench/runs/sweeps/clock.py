"""How long a sweep will take."""

import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from workbench.attacks.settings import BudgetSettings
from workbench.events import Progress, Status
from workbench.runs.folder import Run
from workbench.runs.runner import run_events
from workbench.runs.sweeps.plan import Cell

_PROBED_STEPS = 2
_BEAR_ON_THE_PACE = ("model", "images", "universal", "prompts_per_step", "shots", "copies", "neighbours", "window")


@dataclass
class Clock:
    """Times two steps and one verdict on each model, and later corrects itself by the runs that have ended."""

    stop: Callable[[], bool]
    _paces: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Seconds for a step on all pictures and for judging them."""
    _expected: float = 0
    _spent: float = 0

    def estimate(self, cells: list[Cell]) -> Generator[Status, None, list[float]]:
        costs = []
        for cell in cells:
            settings = (cell.source or cell).settings
            if not isinstance(settings, BudgetSettings) or self.stop():
                costs.append(0.0)
                continue
            key = repr([getattr(settings, name, None) for name in _BEAR_ON_THE_PACE])
            if key not in self._paces:
                with suppress(Exception):  # The cell itself will say what is wrong.
                    yield from self._probe(key, settings)
            step, judging = self._paces.get(key, (0, 0))
            if every := getattr(cell.settings, "judge_every", 0):
                judging *= 1 + settings.steps // every / 2
            costs.append(
                judging + (0 if cell.source else min(step * settings.steps, settings.time_limit or float("inf")))
            )
        return costs

    def _probe(self, key: str, settings: BudgetSettings) -> Iterator[Status]:
        stamps: list[tuple[float, int]] = []

        def enough() -> bool:
            return len(stamps) > _PROBED_STEPS or self.stop()

        with tempfile.TemporaryDirectory() as scratch:
            probe = settings.model_copy(
                update={
                    "out": Path(scratch),
                    "time_limit": None,
                    "early_stop": False,
                    "start": "clean",
                    "judge_every": 0,
                }
            )
            with closing(run_events(probe, stop=enough)) as events:
                for event in events:
                    if isinstance(event, Progress):
                        stamps.append((time.monotonic(), event.step))
                    yield event if isinstance(event, Status) and not stamps else Status(f"Timing {settings.model}")
                    if getattr(settings, "universal", False) and len(stamps) > _PROBED_STEPS:
                        break  # Its verdict would cover all the test pictures.
            if len(stamps) < 2:
                return
            run = Run.open(scratch)
            (before, first), (after, last) = stamps[-2:]  # A card reports only some of its steps.
            step, manifest = (after - before) / max(1, last - first), run.manifest
            if manifest.summary is None:  # Judging a picture takes about as long as four steps on one.
                self._paces[key] = step, 4 * step * manifest.images / getattr(settings, "images_per_step", 1)
            else:
                share = len(list(run.records())) / manifest.images
                self._paces[key] = step / share, manifest.timings["judge"] / share

    def note(self, expected: float, spent: float) -> None:
        self._expected, self._spent = self._expected + expected, self._spent + spent

    def rest(self, costs: list[float], into_first: float) -> float:
        scale = self._spent / self._expected if self._expected else 1
        return max(0, scale * costs[0] - into_first) + scale * sum(costs[1:])
