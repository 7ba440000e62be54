"""Attacks on a classifier: FGSM, BIM, PGD and MI-FGSM are all this assembly."""

from collections.abc import Generator, Iterator, Sequence

import torch
from PIL import Image
from torch import Tensor, nn

from workbench.attacks.base import Glimpse, Method, Saved, Subject, assemble
from workbench.attacks.settings import ClassifierSettings
from workbench.engine.loop import Attack
from workbench.engine.objectives import ClassObjective
from workbench.errors import InputError
from workbench.events import Status
from workbench.images import Size
from workbench.judge.classifier import Case, judge_classifier
from workbench.judge.verdicts import Verdict
from workbench.models.classifier import Classifier
from workbench.models.classifier_sources import from_module
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier
from workbench.samples import Sample, first_picture, labels_in, with_labels


def prepare(
    settings: ClassifierSettings, samples: list[Sample], module: nn.Module | None = None
) -> Generator[Status, None, Method]:
    if labels := settings.labels or labels_in(settings.images):
        samples = with_labels(samples, labels)
    if settings.targeted and not settings.target and (lacking := next((s for s in samples if not s.target), None)):
        raise InputError(
            f"'{lacking.path.name}' has no targeted_label; add that column to the labels, or give a target."
        )
    hardware = Hardware.choose(settings.device, settings.precision)
    if module is not None:
        model = from_module(module, hardware, first_picture(samples, settings.max_side))
    else:
        model = yield from load_classifier(settings.model, hardware)
    return ClassifierMethod(settings, model, samples)


class ClassifierMethod(Method):
    model: Classifier

    def __init__(self, settings: ClassifierSettings, model: Classifier, samples: list[Sample]) -> None:
        self.settings, self.model, self.samples = settings, model, samples
        self.batch_size = settings.batch_size or (4 if model.hardware.device.type == "cpu" else 32)
        target = model.classes.find(settings.target) if settings.target else None
        self._labels = {s.stem: self._listed(s, s.label) for s in samples}
        self._targets = {
            s.stem: self._listed(s, s.target) if settings.targeted and target is None else target for s in samples
        }
        self.inputs = [(s.stem, self._labels[s.stem], self._targets[s.stem]) for s in samples if s.label]

    def _listed(self, sample: Sample, name: str | None) -> int | None:
        try:
            return None if name is None else self.model.classes.find(name)
        except InputError as error:
            raise InputError(f"In the labels of '{sample.path.name}': {error}") from None

    def can_share_batch(self, one: Image.Image, other: Image.Image) -> bool:
        return self.model.geometry is not None or one.size == other.size

    def assemble(self, subjects: Sequence[Subject]) -> tuple[Attack, Glimpse]:
        settings, model, device = self.settings, self.model, self.model.hardware.device
        targeted = bool(settings.target or settings.targeted)
        classes = [(self._targets if targeted else self._labels)[subject.sample.stem] for subject in subjects]
        if None in classes:
            classes = model.stock_logits([subject.image for subject in subjects], settings.fit).argmax(1).tolist()
        twin = model.twin([Size.of(subject.image) for subject in subjects], settings.fit)
        objective = ClassObjective(model.logits, torch.tensor(classes, device=device), targeted, settings.confidence)

        @torch.no_grad()
        def glimpse(levels: Tensor) -> list[tuple[str, str]]:
            top = model.logits(twin(levels[None] / 255, slice(1)))[0].softmax(0).topk(min(5, len(model.classes)))
            return [(model.classes.names[i], f"{p:.1%}") for p, i in zip(*(t.tolist() for t in top), strict=True)]

        return assemble(settings, subjects, device, [twin], objective), glimpse

    def judge(self, files: Sequence[Saved]) -> Iterator[Verdict]:
        cases = [
            Case(file.clean, file.adversarial, self._labels[file.stem], self._targets[file.stem], file.in_detail)
            for file in files
        ]
        return judge_classifier(self.model, cases, self.settings.fit)
