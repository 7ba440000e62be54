"""A label-only run: question the victim about each picture, within a budget of queries."""

import math
import time
from bisect import bisect_right
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, median

import numpy as np
from torch import nn

from workbench.attacks.base import Subject
from workbench.attacks.oracle import Oracle, Strategy
from workbench.attacks.settings import QuerySettings
from workbench.engine.searches import Inquiry
from workbench.errors import InputError
from workbench.events import Preview, Progress, Status
from workbench.images import png_bytes, preview_bytes, read_image
from workbench.labels import labelled
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.loading import Modules, load_classifiers
from workbench.models.twin import to_image, to_levels
from workbench.runs.folder import Run
from workbench.runs.per_image.batches import Batches, subject_of
from workbench.runs.per_image.sources import put
from workbench.runs.per_image.work import ImagesWork
from workbench.runs.records import Ending, ImageRecord, Queries, Summary
from workbench.runs.work import CHECKPOINT_SECONDS, Watch, Work
from workbench.samples import Sample, file_sha256, first_picture, readable_samples

_POINTS = 40


def prepare(settings: QuerySettings, modules: Modules) -> Generator[Status, None, Work]:
    labels = labelled(readable_samples(settings.images), settings.images, settings.labels)
    guide = read_image(settings.guide, settings.max_side) if settings.guide else None
    example = first_picture(labels.samples, settings.max_side)

    def load(name: str) -> Generator[Status, None, Classifier]:
        model, *others = (
            yield from load_classifiers(name, Hardware.choose(settings.device), modules, example, settings)
        ).values()
        if others:
            raise InputError("A label-only attack takes one victim and one surrogate.")
        return model

    if callable(function := modules.get(settings.model)) and not isinstance(function, nn.Module):
        oracle = Oracle.of_function(function, settings, labels)
    else:
        oracle = Oracle.of_model((yield from load(settings.model)), settings, labels)
    if guide and (answer := oracle.ask(guide)) != oracle.target:
        raise InputError(f"The victim takes the guide for “{oracle.name(answer)}”; give a picture of the target.")
    surrogate = (yield from load(settings.surrogate)) if settings.surrogate and not guide else None
    if surrogate and surrogate.identity == oracle.identity:
        raise InputError(
            f"The surrogate, {settings.surrogate}, is the victim itself, so this would be no label-only attack. "
            "Name another surrogate, or none."
        )
    inputs = oracle.labels, settings.guide and file_sha256(settings.guide), surrogate and surrogate.identity
    source = _Questioning(Strategy(settings, oracle, surrogate, guide), labels.samples)
    return _QueryWork([oracle], labels.samples, inputs, source, oracle.judge, lambda: list(labels.notes))


class _QueryWork(ImagesWork):
    judges_all = True

    def conclude(self, run: Run) -> None:
        super().conclude(run)
        budget = run.manifest.settings["queries"]
        marks = sorted({int(mark) for mark in np.geomspace(1, budget, _POINTS).round()})
        used, distances = [], []
        for record in run.records():
            if record.verdict and not (trial := record.verdict.trials[0]).already:
                used.append(record.steps)
                so_far = [math.inf, *(l2 for _, l2 in record.curve)] if trial.success else [math.inf]
                counts = [count for count, _ in record.curve] * trial.success
                distances.append([so_far[bisect_right(counts, mark)] for mark in marks])
        if isinstance(run.summary, Summary) and used:
            medians = [(mark, median(column)) for mark, column in zip(marks, zip(*distances, strict=True), strict=True)]
            known = [(mark, l2) for mark, l2 in medians if l2 < math.inf]
            run.summary.queries = Queries(mean_used=fmean(used), median_l2=known[-1][1] if known else None, curve=known)


@dataclass
class _Questioning:
    strategy: Strategy
    samples: list[Sample]

    def __call__(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        yield Status("Starting the attack")
        settings, model = self.strategy.settings, self.strategy.oracle.model
        batches = Batches(run, watch, self.samples, partial(subject_of, settings=settings, model=model))
        for asked, subject in enumerate(batches):
            earlier, fresh = run.record(subject.sample.stem), replace(subject, steps_done=0)
            if not (yield from self._question(run, watch, fresh, earlier, batches.passed + asked)):
                return False
        return batches.whole

    def _question(
        self, run: Run, watch: Watch, subject: Subject, earlier: ImageRecord | None, place: int
    ) -> Generator[Progress, None, bool]:
        oracle, budget, sample = self.strategy.oracle, self.strategy.settings.queries, subject.sample
        began = saved_at = time.monotonic()
        answer = oracle.ask(subject.image)
        inquiry = Inquiry(
            to_levels(subject.image).float(),
            lambda levels: oracle.meets_goal(sample.stem, answer, oracle.ask(to_image(levels))),
            min(budget, 1 + (earlier.steps if earlier else 0)),
        )
        if earlier and earlier.curve:
            subject = replace(
                subject, steps_done=earlier.steps, so_far=(so_far := read_image(run.adversarial(sample.stem)))
            )
            inquiry.best, inquiry.curve = to_levels(so_far), list(earlier.curve)
        clean, sha256 = png_bytes(subject.image), file_sha256(sample.path)

        def save(ended: Ending) -> None:
            record = ImageRecord(
                stem=sample.stem,
                source=sample.name,
                sha256=sha256,
                ended=ended,
                steps=inquiry.queries,
                batch_size=1,
                seconds=round(time.monotonic() - began, 3),
                curve=inquiry.curve,
            )
            put(run, record, clean, clean if inquiry.best is None else png_bytes(to_image(inquiry.best)))

        def preview() -> Preview:
            picture = subject.image if inquiry.best is None else to_image(inquiry.best)
            return Preview(preview_bytes(picture), [("Before the attack", oracle.name(answer))])

        ending: Ending = "interrupted"
        try:
            wrong_already = oracle.meets_goal(sample.stem, answer, answer)
            for _ in () if wrong_already else inquiry.ask(self.strategy.search(subject, answer), budget):
                if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    save(ending)
                    saved_at = time.monotonic()
                done, total = place + inquiry.queries / budget, len(self.samples)
                yield Progress(
                    step=inquiry.queries,
                    steps=budget,
                    images_done=place,
                    images=total,
                    loss=inquiry.curve[-1][1] if inquiry.curve else None,
                    success=float(bool(inquiry.curve)),
                    fraction=done / total,
                    seconds_left=watch.seconds_left(done, total),
                    preview=watch.preview(preview),
                    by_query=True,
                )
                if inquiry.queries < budget and (cut := watch.interruption(inquiry.queries, [sample.stem])):
                    ending = cut
                    return False
            ending = "steps" if inquiry.queries == budget or inquiry.best is None else "success"
            return True
        finally:
            save(ending)
