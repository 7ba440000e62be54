"""The two phases of a run that makes an adversarial image for each picture."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from workbench.attacks import classifier
from workbench.attacks.base import Judge, Method
from workbench.attacks.settings import BudgetSettings, ClassifierSettings
from workbench.events import Progress, Status
from workbench.models.loading import Modules
from workbench.runs.folder import Run
from workbench.runs.per_image.attacking import AttackPhase
from workbench.runs.per_image.judging import judge
from workbench.runs.per_image.summary import Tally
from workbench.runs.per_image.table import rows
from workbench.runs.table import write_csv
from workbench.runs.work import Model, Watch, Work
from workbench.samples import Sample, check_unchanged

_AFTER_A_STOP = 5


def prepare(settings: ClassifierSettings, modules: Modules) -> Generator[Status, None, Work]:
    method = yield from classifier.prepare(settings, modules)
    source = Attacked(settings, method)
    return ImagesWork(
        method.models, method.samples, method.inputs, source, method.judge, method.notes, method.batch_size
    )


class Source(Protocol):
    """Where the adversarial images come from."""

    def __call__(self, run: Run, watch: Watch, /) -> Generator[Progress | Status, None, bool]: ...


@dataclass
class Attacked:
    settings: BudgetSettings
    method: Method

    def __call__(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        yield Status("Starting the attack")
        return (yield from AttackPhase(run, self.method, self.settings, watch).events())


class ImagesWork(Work):
    judges_all = False
    """After a Stop, every image that was attacked by itself gets its verdict. Others cost nothing, and may be many."""

    def __init__(
        self,
        models: Sequence[Model],
        samples: list[Sample],
        inputs: Any,
        source: Source,
        judge: Judge,
        notes: Callable[[], list[str]] = list,
        batch_size: int = 1,
    ) -> None:
        self.models, self.count, self.inputs, self._notes = models, len(samples), inputs, notes
        self._samples, self._source, self._judge, self._batch_size = samples, source, judge, batch_size
        self.judges_all |= isinstance(source, Attacked)

    def notes(self) -> list[str]:
        return self._notes()

    def check_unchanged(self, run: Run) -> None:
        for sample in self._samples:
            if record := run.record(sample.stem):
                check_unchanged(sample, record.sha256)

    def attack(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        return self._source(run, watch)

    def judge(self, run: Run, watch: Watch) -> Generator[Status, None, bool]:
        # A Stop that comes during the judging, which victims make long, ends it.
        stop = watch.stop_judging(math.inf if self.judges_all else _AFTER_A_STOP)
        return judge(run, self._samples, self._judge, self._batch_size, stop)

    def conclude(self, run: Run) -> None:
        run.manifest.summary = Tally(run.verdicts()).summary()
        write_csv(run.folder / "results.csv", (row for record in run.records() for row in rows(record)))
