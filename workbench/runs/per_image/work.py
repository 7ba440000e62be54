"""The two phases of a run that makes an adversarial image for each picture."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import nn

from workbench.attacks import classifier
from workbench.attacks.base import Judge, Method
from workbench.attacks.settings import BudgetSettings, ClassifierSettings
from workbench.events import Progress, Status
from workbench.models.classifier import Classifier
from workbench.models.vlm import Vlm
from workbench.runs.folder import Run
from workbench.runs.per_image.attacking import AttackPhase
from workbench.runs.per_image.judging import judge
from workbench.runs.per_image.summary import summarise
from workbench.runs.per_image.table import rows
from workbench.runs.table import write_csv
from workbench.runs.work import Watch, Work
from workbench.samples import Sample, check_unchanged, readable_samples

_AFTER_A_STOP = 5


def prepare(settings: ClassifierSettings, modules: Sequence[nn.Module]) -> Generator[Status, None, Work]:
    method = yield from classifier.prepare(settings, readable_samples(settings.images), *modules)
    source = Attacked(settings, method)
    return ImagesWork(method.model, method.samples, method.inputs, source, method.judge, method.batch_size)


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
    def __init__(
        self,
        model: Classifier | Vlm,
        samples: list[Sample],
        inputs: Any,
        source: Source,
        judge: Judge,
        batch_size: int = 1,
    ) -> None:
        self.models, self.count, self.inputs = [model], len(samples), inputs
        self._samples, self._source, self._judge, self._batch_size = samples, source, judge, batch_size

    def check_unchanged(self, run: Run) -> None:
        for sample in self._samples:
            if record := run.record(sample.stem):
                check_unchanged(sample, record.sha256)

    def attack(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        return self._source(run, watch)

    def judge(self, run: Run, watch: Watch) -> Generator[Status, None, bool]:
        # Every image that was attacked by itself gets its verdict. The others cost nothing to make, and may be many.
        stop = (lambda _: False) if isinstance(self._source, Attacked) else watch.stop_judging(_AFTER_A_STOP)
        return judge(run, self._samples, self._judge, self._batch_size, stop)

    def conclude(self, run: Run) -> None:
        run.manifest.summary = summarise([record.verdict for record in run.records() if record.verdict])
        write_csv(run.folder / "results.csv", (row for record in run.records() for row in rows(record)))
