"""The two phases of a run that makes an adversarial image for each picture."""

from collections.abc import Generator, Sequence

from torch import nn

from workbench.attacks import classifier, vlm
from workbench.attacks.base import Method
from workbench.attacks.settings import ClassifierSettings, VlmSettings
from workbench.events import Progress, Status
from workbench.runs.folder import Run
from workbench.runs.per_image.attacking import AttackPhase
from workbench.runs.per_image.judging import judge, summarise
from workbench.runs.per_image.table import rows
from workbench.runs.table import write_csv
from workbench.runs.work import Watch, Work
from workbench.samples import check_unchanged, find_samples, first_picture


def prepare(settings: VlmSettings | ClassifierSettings, modules: Sequence[nn.Module]) -> Generator[Status, None, Work]:
    samples = find_samples(settings.images)
    first_picture(samples, max_side=8)  # Nothing to read needs no model to be refused.
    if isinstance(settings, VlmSettings):
        return PerImage(settings, (yield from vlm.prepare(settings, samples)))
    return PerImage(settings, (yield from classifier.prepare(settings, samples, *modules)))


class PerImage(Work):
    def __init__(self, settings: VlmSettings | ClassifierSettings, method: Method) -> None:
        self.settings, self.method = settings, method
        self.models, self.count, self.inputs = [method.model], len(method.samples), method.inputs

    def check_unchanged(self, run: Run) -> None:
        for sample in self.method.samples:
            if record := run.record(sample.stem):
                check_unchanged(sample, record.sha256)

    def attack(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        yield Status("Starting the attack")
        return (yield from AttackPhase(run, self.method, self.settings, watch).events())

    def judge(self, run: Run, watch: Watch) -> Generator[Status, None, bool]:
        yield from judge(run, self.method)
        return True

    def conclude(self, run: Run) -> None:
        run.manifest.summary = summarise([record.verdict for record in run.records() if record.verdict])
        write_csv(run.folder / "results.csv", (row for record in run.records() for row in rows(record)))
