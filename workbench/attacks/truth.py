"""What class each picture is, and what class it should become, in each model's own numbering."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.attacks.base import Subject
from workbench.errors import InputError
from workbench.images import read_image
from workbench.judge.classifier import Goal
from workbench.labels import Labelled
from workbench.models.classifier import Classifier
from workbench.samples import Sample

_PROBED = 32
_AT_ONCE = 8
_SIDE = 512


@dataclass(frozen=True)
class Truth:
    goals: dict[str, Goal]
    """By stem."""
    owner: Classifier
    """The labels are for this model, and those with its classes. Others take their clean prediction."""

    @classmethod
    def of(
        cls,
        labels: Labelled,
        models: Sequence[Classifier],
        target: str | None,
        targeted: bool,
        first_class: int | None,
    ) -> "Truth":
        """`first_class` is the user's word on how the labels count. Without it, that is checked."""
        stranger = next((model for model in models if not model.classes.matches(models[0].classes)), None)
        if stranger and (target or targeted):
            raise InputError(
                f"{stranger.identity.source} has other classes than {models[0].identity.source}, so the attack "
                "works on features and is untargeted; leave out the target."
            )
        base = labels.first_class if first_class is None else first_class
        owner = _owner(labels, models, base) if stranger and labels.source else models[0]
        if first_class is None:
            _check_counting(labels, owner, base)
        chosen = owner.classes.find(target) if target else None
        goals = {
            s.stem: Goal(
                _index(owner, s, s.label, base),
                _index(owner, s, s.target, base) if targeted and not target else chosen,
            )
            for s in labels.samples
        }
        return cls(goals, owner)

    def goal(self, model: Classifier, stem: str) -> Goal:
        return self.goals[stem] if model.classes.matches(self.owner.classes) else Goal()

    def classes(self, subjects: Sequence[Subject], model: Classifier, fit: str) -> tuple[Tensor, bool]:
        """The classes to reach, and True; or else those to leave."""
        goals = [self.goals[subject.sample.stem] for subject in subjects]
        targeted = goals[0].target is not None
        classes = [goal.target if targeted else goal.label for goal in goals]
        if None in classes:
            classes = model.stock_logits([subject.image for subject in subjects], fit).argmax(1).tolist()
        return torch.tensor(classes, device=model.hardware.device), targeted

    @property
    def contents(self) -> list[object]:
        return [(stem, *goal) for stem, goal in self.goals.items() if goal.label is not None]


def check_targets(labels: Labelled, target: str | None, targeted: bool) -> None:
    if targeted and not target and (lacking := next((s for s in labels.samples if not s.target), None)):
        raise InputError(f"'{lacking.name}' has no targeted_label; add that column to the labels, or give a target.")


def as_number(label: str | None) -> int | None:
    return int(found[1]) if (found := re.fullmatch(r"(\d{1,9})(\.0)?", label or "")) else None


def _index(model: Classifier, sample: Sample, label: str | None, base: int) -> int | None:
    if label is None:
        return None
    if label == sample.folder and not base and (named := model.classes.named(label)) is not None:
        return named
    number = as_number(label)
    try:
        if base and number is not None:
            if number < base:
                raise InputError(f"There is no class {number}, as these labels count from {base}.")
            return model.classes.find(f"#{number - base}")
        return model.classes.find(label)
    except InputError as error:
        where = f"In the labels of '{sample.name}'"
        if label == sample.folder:
            where = f"The folder '{label}' is taken for a class"
        hint = " If the labels count from 1, give --first-class 1." * (number == len(model.classes))
        hint += " Name the model's classes with --classes." * (number is None and model.classes.are_unnamed)
        raise InputError(f"{where}: {error}{hint}") from None


def _predictions(model: Classifier, samples: Sequence[Sample]) -> list[tuple[Sample, int]]:
    pictures = {}
    for sample in samples:
        with suppress(InputError):  # The attack will report it.
            pictures[sample] = model.at_a_known_size(read_image(sample.path, _SIDE))
    tops = model.stock_logits(list(pictures.values()), "stock").argmax(1).tolist() if pictures else []
    return list(zip(pictures, tops, strict=True))


def _spread(samples: Sequence[Sample]) -> list[Sample]:
    return list(samples[:: -(-len(samples) // _PROBED) or 1])


def _check_counting(labels: Labelled, model: Classifier, base: int) -> None:
    """Refuse numbers that the model bears out only when they are all moved by one."""
    probes = _spread([s for s in labels.samples if as_number(s.label) is not None and not model.classes.has(s.label)])
    right: dict[int, list[int]] = {0: [], 1: [], -1: []}
    for start in range(0, len(probes), _AT_ONCE):
        for sample, top in _predictions(model, probes[start : start + _AT_ONCE]):
            right.get((as_number(sample.label) or 0) - base - top, []).append(top)
        if len(right[0]) > max(2, len(right[1]), len(right[-1])):
            return
    for shift, words in ((1, "one too high"), (-1, "one too low")):
        # Neighbouring classes are often confused, so a single class proves nothing.
        if len(set(right[shift])) >= min(3, len(model.classes)) and len(right[shift]) > 3 * len(right[0]):
            raise InputError(
                f"The labels in {labels.source} seem to be {words}: the model agrees with {len(right[0])} of "
                f"{len(probes)} as they are, and with {len(right[shift])} when they are moved. Give --first-class "
                f"{base + shift} to move them, or --first-class {base} to keep them."
            )


def _owner(labels: Labelled, models: Sequence[Classifier], base: int) -> Classifier:
    """Among models with different classes, the one that the labels fit best."""

    def agreement(model: Classifier) -> int:
        try:
            indices = {s: _index(model, s, s.label, base) for s in labels.samples}
        except InputError:
            return -1
        return sum(indices[sample] == top for sample, top in _predictions(model, _spread(labels.samples)))

    distinct = [m for n, m in enumerate(models) if not any(m.classes.matches(e.classes) for e in models[:n])]
    return max(distinct, key=agreement)
