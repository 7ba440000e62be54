"""CGAA (Mukhtar 2026): BIM that also moves a concept's score. Its controls run beside it, step for step."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks.base import Companion, Glimpse, Method, Saved, Subject, assemble, space_for
from workbench.attacks.classifier import glimpse_of
from workbench.attacks.concept.lab import Lab, Shelf, site_in
from workbench.attacks.settings import ConceptSettings
from workbench.attacks.surrogates import Surrogate
from workbench.attacks.truth import Truth, check_targets
from workbench.engine.loop import Attack, optimise
from workbench.engine.objectives import ClassObjective, ConceptObjective
from workbench.errors import InputError
from workbench.events import Status
from workbench.images import Size
from workbench.judge.concept_verdicts import BASELINE, MAIN, OPPOSITE
from workbench.judge.concepts import ConceptJudge
from workbench.judge.gradcam import find_object
from workbench.judge.probes import Concept
from workbench.judge.verdicts import Verdict
from workbench.labels import Labelled, labelled
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.layers import pooled
from workbench.models.loading import Modules, load_classifiers
from workbench.samples import first_readable, readable_samples

_WAYPOINTS = 10


class Aim(NamedTuple):
    settings: ConceptSettings
    concept: Concept

    @property
    def title(self) -> str:
        return f"{self.settings.direction.capitalize()} {self.concept.name}"


def _as_bim(settings: ConceptSettings) -> ConceptSettings:
    """The same budget and steps, with nothing of the concept or of the preset."""
    steps = {"update": "steepest", "step_size": None, "relative_step": max(0.125, 1 / settings.steps), "step_decay": 0}
    plain = {"start": "clean", "keep": "last", "map": False, "confine": False, "soft_relu": 0, "skip_decay": 1}
    return settings.model_copy(update=steps | plain | {"weight": 0})


def prepare(settings: ConceptSettings, modules: Modules) -> Generator[Status, None, "ConceptMethod"]:
    labels = labelled(readable_samples(settings.images), settings.images, settings.labels)
    check_targets(labels, settings.target, settings.targeted)
    shelf, hardware = Shelf.of(settings, labels.samples), Hardware.choose(settings.device, settings.precision)
    featured, example = first_readable(labels.samples, settings.max_side)
    model, *more = (yield from load_classifiers(settings.model, hardware, modules, example, settings)).values()
    if more:
        raise InputError("A concept belongs to one model.")
    truth = Truth.of(labels, [model], settings.target, settings.targeted, settings.first_class)
    lab = Lab(model, site_in(model, settings.layer, settings.pooling), settings.fit)
    concept, others = yield from lab.concepts(shelf)
    judge = ConceptJudge(model, lab.site, concept, others, settings.fit)
    return ConceptMethod(settings, labels, truth, lab, judge, featured.stem, shelf)


class ConceptMethod(Method):
    model: Classifier

    def __init__(
        self,
        settings: ConceptSettings,
        labels: Labelled,
        truth: Truth,
        lab: Lab,
        judge: ConceptJudge,
        featured: str,
        shelf: Shelf,
    ) -> None:
        self.model, self.samples, self.inputs = lab.model, labels.samples, [truth.contents, shelf.contents]
        self.shelf = shelf
        self.lab, self.examiner, self._truth, self._featured = lab, judge, truth, featured
        self.notes = [*labels.notes, *lab.notes]
        self.batch_size = settings.batch_size or self.model.hardware.batch_size
        self.snapshot_every, self.snapshots_of = -(-settings.steps // _WAYPOINTS), {featured}
        self.aims = {MAIN: Aim(settings, judge.concept), BASELINE: Aim(_as_bim(settings), judge.concept)}
        if settings.compare:
            reverse = settings.model_copy(update={"direction": "suppress" if settings.sign > 0 else "add"})
            self.aims[OPPOSITE] = Aim(reverse, judge.concept)
            self.aims |= {f"other-{n}": Aim(settings, other) for n, other in enumerate(judge.others, 1)}
        self._watched: dict[str, ConceptObjective] = {}

    def can_share_batch(self, one: Image.Image, other: Image.Image) -> bool:
        return self.model.geometry is not None or one.size == other.size

    def assemble(self, subjects: Sequence[Subject]) -> tuple[Attack, Glimpse]:
        self._watched = {}
        attack = self._attack(MAIN, subjects)
        return attack, glimpse_of(self.model, attack.perturbation, self.aims[MAIN].settings.fit)

    def _attack(self, arm: str, subjects: Sequence[Subject]) -> Attack:
        (settings, concept), model, site = self.aims[arm], self.model, self.lab.site
        device, pictures = model.hardware.device, [subject.image for subject in subjects]
        surrogate = Surrogate(model.softened(settings.soft_relu), [], settings.skip_decay)
        twin, vector = model.twin(map(Size.of, pictures), settings.fit), concept.vectors[0].to(device)

        def outputs(x: Tensor) -> Tensor:
            logits, grid = surrogate.model.logits_and_grid(x, site.layer)
            return torch.cat([logits, (pooled(grid, site.pooling) @ vector)[:, None]], 1)

        classes, targeted = self._truth.classes(subjects, model, settings.fit)
        on_class = ClassObjective(
            lambda x, rows: surrogate.past_skips(outputs, twin(x, rows.members)),
            classes,
            targeted,
            0.5,
            "cross-entropy",
        )
        self._watched[arm] = objective = ConceptObjective(on_class, settings.sign * settings.weight)
        space = space_for(settings, subjects, device)
        if settings.confine:
            things = [find_object(model, picture, settings.fit) for picture in pictures]
            if not all(things):
                raise InputError(f"Grad-CAM finds no object with {model.identity.source}, so nothing can be confined.")
            space.confine([torch.from_numpy(thing.mask)[None] for thing in things if thing])
        return assemble(settings, subjects, space, model.geometry.size if model.geometry else None, objective)

    def alongside(self, subjects: Sequence[Subject]) -> dict[str, Companion]:
        """After an interruption the controls catch up from the start, so that they too have had every step."""
        fresh = [replace(subject, steps_done=0, so_far=None) for subject in subjects]
        featured = [subject for subject in fresh if subject.sample.stem == self._featured]
        extra = [arm for arm in self.aims if arm not in (MAIN, BASELINE) and featured]
        arms = {BASELINE: self._steps(BASELINE, fresh)} | {arm: self._steps(arm, featured) for arm in extra}
        return {arm: islice(steps, subjects[0].steps_done, None) for arm, steps in arms.items()}

    def _steps(self, arm: str, subjects: Sequence[Subject]) -> Companion:
        attack = self._attack(arm, subjects)
        for state in optimise(attack):
            images = attack.perturbation.unstack(state.best if state.step == attack.steps else state.current)
            yield {subject.sample.stem: image for subject, image in zip(subjects, images, strict=True)}

    def scores(self) -> tuple[float, ...]:
        concept = self.examiner.concept
        raw = [self._watched[arm].latest for arm in (MAIN, BASELINE)]
        return tuple(float((score.mean().cpu() + concept.biases[0]) / concept.spreads[0]) for score in raw)

    def judge(self, files: Sequence[Saved]) -> Iterator[Verdict]:
        for file in files:
            arms = {MAIN: file.adversarial} | {arm: file.arms[arm] for arm in self.aims if arm in file.arms}
            goal, featured = self._truth.goals[file.stem], file.stem == self._featured
            yield self.examiner.judge(file.clean, arms, goal, featured, file.earlier, file.steps)
