"""The two phases of a classifier's audit."""

import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from PIL import Image

from workbench.attacks.audit.ladder import Finding, Ladder
from workbench.attacks.audit.probes import probe
from workbench.attacks.audit.rounds import Arena
from workbench.attacks.base import Saved, Subject
from workbench.attacks.classifier import ClassifierMethod
from workbench.attacks.jury import Jury
from workbench.attacks.presets import resolve
from workbench.attacks.settings import AuditSettings, ClassifierSettings
from workbench.attacks.truth import Truth, as_number
from workbench.errors import InputError
from workbench.events import Notice, Progress, Status, retold
from workbench.images import png_bytes, read_image
from workbench.judge.audit_verdicts import Match
from workbench.judge.verdicts import ClassifierVerdict, Verdict
from workbench.labels import Labelled, labelled
from workbench.models.catalogue import names_in
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.loading import Modules, is_vlm, load_classifiers
from workbench.runs.audits.summary import summarise
from workbench.runs.audits.vlm import VlmAudit
from workbench.runs.folder import Run, write_file
from workbench.runs.per_image.batches import Batches, subject_of
from workbench.runs.per_image.sources import put
from workbench.runs.per_image.work import ImagesWork
from workbench.runs.records import ImageRecord, Summary
from workbench.runs.wording import duration
from workbench.runs.work import Watch, Work
from workbench.samples import file_sha256, first_picture, in_class_folders, readable_samples

_MOST_PROBED, _MOST_AT_ONCE, _USUAL_PIXELS = 32, 1024, 224 * 224
_REPORT_SECONDS = 0.2


def prepare(settings: AuditSettings, modules: Modules) -> Generator[Status | Notice, None, Work]:
    samples = readable_samples(settings.images)
    if settings.model not in modules and not settings.arch and (yield from is_vlm(settings.model)):
        return (yield from VlmAudit.prepare(settings, samples))
    if settings.target:
        raise InputError("A classifier's audit counts any wrong class, so it takes no target.")
    labels = labelled(samples, settings.images, settings.labels)
    if not labels.source and len(folders := {folder for _, folder in in_class_folders(settings.images)}) > 1:
        raise InputError(
            f"'{samples[0].name}' lies beside folders of pictures, such as '{min(folders)}'. "
            "If those are the classes, move the loose pictures away."
        )
    hardware, example = Hardware.choose(settings.device, settings.precision), first_picture(samples, settings.max_side)
    model, *others = (yield from load_classifiers(settings.model, hardware, modules, example, settings)).values()
    if others:
        raise InputError("An audit takes one model.")
    truth = Truth.of(labels, [model], None, False, settings.first_class)
    work = _Audit(settings, model, labels, truth, (yield from _transfer(settings, model, labels, modules, example)))
    yield from work.probe(example)
    return work


def _transfer(
    settings: AuditSettings, model: Classifier, labels: Labelled, modules: Modules, example: Image.Image
) -> Generator[Status, None, ClassifierMethod | None]:
    for name in names_in(settings.surrogates) if settings.surrogates else ():
        (surrogate,) = (yield from load_classifiers(name, model.hardware, modules, example, settings)).values()
        if surrogate.identity != model.identity:
            given = {name: getattr(settings, name) for name in ("norm", "fit", "seed", "first_class")}
            attack = resolve(ClassifierSettings, given | {"preset": "strong", "eps": settings.budgets()[-1]})
            own = labels if surrogate.classes.matches(model.classes) else Labelled(labels.bare)
            return ClassifierMethod(attack, own, {name: surrogate}, {"": model})
    return None


class _Audit(ImagesWork):
    judges_all = True

    def __init__(
        self,
        settings: AuditSettings,
        model: Classifier,
        labels: Labelled,
        truth: Truth,
        transfer: ClassifierMethod | None,
    ) -> None:
        models = [model, transfer.model] if transfer else [model]
        super().__init__(models, labels.samples, truth.contents, self._audit, self._verdicts, lambda: [*labels.notes])
        self._settings, self._model, self._labels, self._truth = settings, model, labels, truth
        self._arena = Arena(model, settings.fit, settings.norm)
        self._ladder = Ladder(settings, self._arena, transfer)
        self._read = partial(subject_of, settings=settings, model=model)

    def _alike(self, one: Image.Image, other: Image.Image) -> bool:
        return self._model.geometry is not None or one.size == other.size

    def probe(self, example: Image.Image) -> Iterator[Status | Notice]:
        """Check the model, and time it."""
        yield Status("Checking the model")
        width, height = self._model.frame if self._model.geometry else example.size
        pixels = max(width * height, example.width * example.height)
        fitting = self._model.hardware.batch_size * max(1, _USUAL_PIXELS // pixels)
        self._batch_size = self._settings.batch_size or min(fitting, _MOST_AT_ONCE)
        subjects: list[Subject] = []
        for sample in islice(self._samples, 4 * _MOST_PROBED):
            with suppress(InputError):
                subject = self._read(sample)
                subjects += [subject] * self._alike(subject.image, (subjects or [subject])[0].image)
            if len(subjects) == min(self._batch_size, _MOST_PROBED):
                break
        if not subjects:
            raise InputError(f"None of the first {4 * _MOST_PROBED} pictures can be read.")
        probing = probe(self._arena, subjects, self._ladder.levels)
        self._checks, pace = yield from retold(probing, Status("Checking the model"))
        least, most = (duration(passes * pace * self.count) for passes in self._ladder.passes())
        yield Notice(
            f"The audit will take from about {least}, if every picture breaks at once, to {most}, if none does."
        )

    def _audit(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        """A batch is saved whole or not at all: the pictures that end first are the weak ones."""
        batches, done, reported = Batches(run, watch, self._samples, self._read), 0, 0.0
        for batch in batches.of(self._batch_size, self._alike):
            began, left = time.monotonic(), watch.seconds_left(done, self.count - batches.passed)
            climbing = self._ladder.climb(batch, [self._truth.goals[s.sample.stem].label for s in batch])
            try:
                while not watch.interruption():
                    doing = next(climbing)
                    if time.monotonic() - reported >= _REPORT_SECONDS:
                        so_far, reported = batches.passed + done, time.monotonic()
                        rest = f" · about {duration(max(1, left - reported + began))} left" if left else ""
                        yield Status(f"{so_far} of {self.count} pictures done · {doing}{rest}", so_far / self.count)
                return False
            except StopIteration as ended:
                for subject, finding in zip(batch, ended.value, strict=True):
                    self._save(run, subject, finding, len(batch), time.monotonic() - began)
            done += len(batch)
        return batches.whole

    def _save(self, run: Run, subject: Subject, finding: Finding, batch_size: int, seconds: float) -> None:
        sample, budgets = subject.sample, self._ladder.budgets
        for name, image in finding.controls.items():
            write_file(run.arm(name, sample.stem), png_bytes(image))
        record = ImageRecord(
            stem=sample.stem,
            source=sample.name,
            sha256=file_sha256(sample.path),
            ended="success" if finding.attack else "steps",
            steps=0,
            batch_size=batch_size,
            seconds=round(seconds, 3),
            attack=finding.attack,
            eps=budgets[min(finding.place, len(budgets) - 1)],
        )
        put(run, record, png_bytes(subject.image), png_bytes(finding.image))

    def _verdicts(self, files: Sequence[Saved]) -> Iterator[Verdict]:
        model, fit = self._model, self._settings.fit
        controls = [read_image(path) for file in files for path in file.arms.values()]
        tops = iter(model.stock_logits(controls, fit).argmax(1).tolist() if controls else ())
        for file, verdict in zip(files, Jury(model, {}, [model], self._truth, fit)(files), strict=True):
            assert isinstance(verdict, ClassifierVerdict)
            goal, was = self._truth.goals[file.stem], verdict.clean.top[0].index
            verdict.controls = {name: goal.trial(model, was, next(tops)) for name in file.arms}
            yield verdict

    def conclude(self, run: Run) -> None:
        super().conclude(run)
        if not isinstance(run.summary, Summary):
            return
        names = self._model.classes.names
        run.summary.audit = audit = summarise(run.records(), self._settings, names, self._checks, self._ladder.attacks)
        audit.surrogate = self.models[1].identity.source if self.models[1:] else None
        read = Counter(
            (sample.label, index)
            for sample in self._samples
            if (index := self._truth.goals[sample.stem].label) is not None
            and (sample.label == sample.folder or as_number(sample.label) is None)
        )
        audit.matches = [Match(text=str(t), index=i, name=names[i], images=count) for (t, i), count in read.items()]
