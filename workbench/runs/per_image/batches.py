"""The pictures that a run has yet to attack, read only as they are needed, so that memory does not grow."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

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
        for subject in self._subjects(size):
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
        return self._subjects(1)

    def _subjects(self, ahead: int) -> Iterator[Subject]:
        """Another thread reads so many pictures ahead, while the device works."""
        with ThreadPoolExecutor(1) as reader:
            readings = (reader.submit(self._unfinished, sample) for sample in self.samples)
            coming = deque(islice(readings, ahead))
            while coming:
                coming.extend(islice(readings, 1))
                try:
                    subject = coming.popleft().result()
                except InputError as error:
                    self.run.manifest.unreadable.append(str(error))
                    subject = None
                if subject is None:
                    self.passed += 1
                elif self.watch.cuts is not None and subject.sample.stem not in self.watch.cuts:
                    self.whole = False
                    return
                else:
                    yield subject

    def _unfinished(self, sample: Sample) -> Subject | None:
        earlier = self.run.record(sample.stem)
        if earlier and earlier.attacked:
            return None
        return replace(self.read(sample), steps_done=earlier.steps if earlier else 0)
