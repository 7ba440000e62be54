"""Gradient attacks on classifiers. From FGSM to the transfer attacks, all are this assembly."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks.base import Glimpse, Method, Saved, Subject, assemble, space_for
from workbench.attacks.jury import Jury, distinct
from workbench.attacks.settings import ClassifierSettings
from workbench.attacks.surrogates import Ensemble, Surrogate
from workbench.attacks.truth import Truth, check_targets
from workbench.engine.loop import Attack, Objective
from workbench.engine.objectives import ClassObjective, FeatureObjective
from workbench.engine.perturbations import PerImage
from workbench.engine.updates import Momentum, VarianceTuned
from workbench.events import Status
from workbench.images import Size
from workbench.judge.verdicts import Verdict
from workbench.labels import Labelled, labelled
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.loading import Modules, load_classifiers
from workbench.samples import first_picture, readable_samples

_NEIGHBOURHOOD = 1.5


def prepare(settings: ClassifierSettings, modules: Modules) -> Generator[Status, None, "ClassifierMethod"]:
    labels = labelled(readable_samples(settings.images), settings.images, settings.labels)
    check_targets(labels, settings.target, settings.targeted)
    hardware = Hardware.choose(settings.device, settings.precision)
    example = first_picture(labels.samples, settings.max_side) if modules else 0
    surrogates = yield from load_classifiers(settings.model, hardware, modules, example, settings)
    victims = {}
    if settings.victim_names:
        if settings.fit == "squash" and not isinstance(example, int):
            example = next(iter(surrogates.values())).squash(example)
        victims = yield from load_classifiers(settings.victim_names, hardware, modules, example, settings)
    return ClassifierMethod(settings, labels, surrogates, victims)


def glimpse_of(model: Classifier, space: PerImage, fit: str) -> Glimpse:
    @torch.no_grad()
    def glimpse(levels: Tensor) -> list[tuple[str, str]]:
        first = space.unstack(levels)[0]
        logits = model.logits(model.twin([Size(*first.shape[1:])], fit)(first[None] / 255))
        top = logits[0].softmax(0).topk(min(5, len(model.classes)))
        return [(model.classes.names[i], f"{p:.1%}") for p, i in zip(*(t.tolist() for t in top), strict=True)]

    return glimpse


class ClassifierMethod(Method):
    model: Classifier

    def __init__(
        self,
        settings: ClassifierSettings,
        labels: Labelled,
        surrogates: Mapping[str, Classifier],
        victims: Mapping[str, Classifier],
    ) -> None:
        self.settings, self.samples, self._labels = settings, labels.samples, labels
        (_, self.model), *partners = surrogates.items()
        others = dict(partners) | dict(victims)
        self.models = distinct([self.model, *others.values()])
        self.batch_size = settings.batch_size or self.model.hardware.batch_size
        self._truth = Truth.of(labels, self.models, settings.target, settings.targeted, settings.first_class)
        self._jury = Jury(self.model, others, list(surrogates.values()), self._truth, settings.fit)
        self._surrogates = [Surrogate.of(settings, model) for model in surrogates.values()]
        self._strangers = [model for model in self.models if not model.classes.matches(self.model.classes)]
        self.inputs = self._truth.contents

    def notes(self) -> list[str]:
        found = list(self._labels.notes)
        if self._strangers:
            found.append(
                f"{self._strangers[0].identity.source} has other classes than {self.model.identity.source}, "
                "so the attack worked on features, and was untargeted."
            )
            if self._labels.source:
                found.append(
                    f"The labels were taken for the classes of {self._truth.owner.identity.source}. "
                    "Models with others are held to their clean predictions."
                )
        return found + [
            f"{one.model.identity.source} has no residual blocks, so the skip decay did nothing there."
            for one in self._surrogates
            if one.lacks_skips
        ]

    def economise(self) -> str | None:
        if self.batch_size == 1:
            return None
        self.batch_size //= 2
        return f"pictures at a time: {self.batch_size}"

    def can_share_batch(self, one: Image.Image, other: Image.Image) -> bool:
        return one.size == other.size or all(surrogate.model.geometry for surrogate in self._surrogates)

    def assemble(self, subjects: Sequence[Subject]) -> tuple[Attack, Glimpse]:
        settings, model, device = self.settings, self.model, self.model.hardware.device
        ensemble = Ensemble(self._surrogates, [subject.image for subject in subjects], settings.fit)
        if self._strangers:  # At the clean image, the distance between features has no gradient.
            settings = settings.model_copy(update={"start": "noise"})
        space = space_for(settings, subjects, device)
        objective, referee = self._objectives(subjects, ensemble, space.clean / 255)
        attack = assemble(settings, subjects, space, model.geometry.size if model.geometry else None, objective)
        update, ahead = attack.update, None
        if settings.look_ahead and isinstance(update, Momentum):
            ahead = partial(update.ahead, settings.step_levels)
        if settings.neighbours:
            dice = [torch.Generator().manual_seed(subject.seed + 1 + subject.steps_done) for subject in subjects]
            update = VarianceTuned(update, settings.neighbours, lambda: _NEIGHBOURHOOD * space.noise(dice))
        is_plain = not (settings.view_names or settings.map or ahead)
        glimpse = glimpse_of(self._surrogates[0].model, space, settings.fit)
        attack = replace(attack, update=update, ahead=ahead, referee=None if is_plain else referee)
        return replace(attack, copies=settings.copies, rows_at_once=self.batch_size), glimpse

    def _objectives(
        self, subjects: Sequence[Subject], ensemble: Ensemble, clean: Tensor
    ) -> tuple[Objective, Objective]:
        """Through the views, and plainly."""
        if self._strangers:
            return FeatureObjective(ensemble.features, clean), FeatureObjective(ensemble.plain_features, clean)
        settings = self.settings
        classes, targeted = self._truth.classes(subjects, self.model, settings.fit)
        loss = {"transfer": "logit" if targeted else "cross-entropy"}.get(settings.loss, settings.loss)
        aim = classes, targeted, settings.confidence, loss
        return ClassObjective(ensemble.logits, *aim), ClassObjective(ensemble.plain_logits, *aim)

    def judge(self, files: Sequence[Saved]) -> Iterator[Verdict]:
        return self._jury(files)
