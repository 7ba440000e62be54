"""The pictures that a run has yet to attack, read only as they are needed, so that memory does not grow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from PIL import Image

from workbench.attacks.base import Subject
from workbench.attacks.settings import AuditSettings, BudgetSettings, QuerySettings
from workbench.errors import InputError
from workbench.images import read_image
from workbench.models.classifier import Classifier
from workbench.models.vlm import Vlm
from workbench.runs.folder import Run
from workbench.runs.work import Watch
from workbench.samples import Sample


def subject_of(
    sample: Sample, settings: AuditSettings | BudgetSettings | QuerySettings, model: Classifier | Vlm | None
) -> Subject:
    image = read_image(sample.path, settings.max_side)
    return Subject.of(sample, model.squash(image) if model and settings.fit == "squash" else image, settings.seed)


@dataclass
class Batches:
    run: Run
    watch: Watch
    samples: Sequence[Sample]
    read: Callable[[Sample], Subject]
    passed: int = 0
    """Pictures that needed no work: unreadable, or finished in an earlier run."""
    whole: bool = True
    """False if a repeat leaves out what its original never reached."""

    def of(self, size: int, alike: Callable[[Image.Image, Image.Image], bool]) -> Iterator[list[Subject]]:
        batch: list[Subject] = []
        for subject in self:
            if batch and not (subject.steps_done == batch[0].steps_done and alike(subject.image, batch[0].image)):
                yield batch
                batch = []
            batch.append(subject)
            if len(batch) == size:
                yield batch
                batch = []
        if batch:
            yield batch

    def __iter__(self) -> Iterator[Subject]:
        for sample in self.samples:
            earlier = self.run.record(sample.stem)
            if earlier and earlier.attacked:
                self.passed += 1
                continue
            try:
                subject = self.read(sample)
            except InputError as error:
                self.run.manifest.unreadable.append(str(error))
                self.passed += 1
                continue
            if self.watch.cuts is not None and sample.stem not in self.watch.cuts:
                self.whole = False
                return
            yield replace(subject, steps_done=earlier.steps if earlier else 0)
