"""A victim that tells only its top class, and the searches that put questions to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks.base import Saved, Subject
from workbench.attacks.settings import QuerySettings
from workbench.attacks.truth import Truth, as_number
from workbench.engine import searches
from workbench.engine.objectives import log_odds
from workbench.errors import InputError
from workbench.images import Size, read_image
from workbench.judge.distortion import measure
from workbench.judge.verdicts import LabelVerdict, Trial
from workbench.labels import Labelled
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.identity import Identity
from workbench.models.twin import to_levels

Label = int | str


@dataclass
class Oracle:
    identity: Identity
    hardware: Hardware
    ask: Callable[[Image.Image], Label]
    """One picture at a time, always: a result lies so near the boundary that another batch could tip it."""
    name: Callable[[Any], str]
    labels: dict[str, Label | None]
    target: Label | None
    model: Classifier | None = None

    @classmethod
    def of_model(cls, model: Classifier, settings: QuerySettings, labels: Labelled) -> "Oracle":
        goals = Truth.of(labels, [model], settings.target, False, settings.first_class).goals
        return cls(
            model.identity,
            model.hardware,
            lambda picture: int(model.stock_logits([picture], settings.fit).argmax()),
            model.classes.names.__getitem__,
            {stem: goal.label for stem, goal in goals.items()},
            next(iter(goals.values())).target,
            model,
        )

    @classmethod
    def of_function(cls, function: Callable[[Image.Image], Any], settings: QuerySettings, labels: Labelled) -> "Oracle":
        if settings.fit == "squash":
            raise InputError("A function states no input size, so it cannot take fit='squash'; resize inside it.")
        base = labels.first_class if settings.first_class is None else settings.first_class
        return cls(
            Identity(library="function", source=settings.model),
            Hardware.choose("cpu", "fp32"),
            lambda picture: _as_label(_one_value(function(picture.copy()))),
            str,
            {sample.stem: _as_label(sample.label, base) if sample.label else None for sample in labels.samples},
            _as_label(settings.target) if settings.target else None,
        )

    def meets_goal(self, stem: str, clean: Label, answer: Label) -> bool:
        label = self.labels[stem]
        return answer != (clean if label is None else label) if self.target is None else answer == self.target

    def judge(self, files: Sequence[Saved]) -> Iterator[LabelVerdict]:
        for file in files:
            images = read_image(file.clean), read_image(file.adversarial)
            was, now = map(self.ask, images)
            already, success = (self.meets_goal(file.stem, was, answer) for answer in (was, now))
            trial = Trial(clean=self.name(was), adversarial=self.name(now), success=success, already=already)
            yield LabelVerdict(distortion=measure(*images), trials=[trial])


def _one_value(answer: Any) -> Any:
    value = answer.tolist() if hasattr(answer, "tolist") else answer
    value = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
    if not isinstance(value, int | str) and not (isinstance(value, float) and value.is_integer()):
        raise InputError(f"The function must return one label, a whole number or a name, not {str(value)[:40]}.")
    return value


def _as_label(value: object, base: int = 0) -> Label:
    text = str(value).strip().casefold()
    return text if (number := as_number(text)) is None else number - base


@dataclass
class Strategy:
    settings: QuerySettings
    oracle: Oracle
    surrogate: Classifier | None
    guide: Image.Image | None

    def search(self, subject: Subject, answer: Label) -> searches.Search[None]:
        """`answer` is the victim's on the clean picture."""
        clean = to_levels(subject.image).float()
        dice = torch.Generator().manual_seed(subject.seed + subject.steps_done)
        delta: Tensor | None = None
        if subject.so_far:
            delta = to_levels(subject.so_far) - clean
        elif self.guide:
            delta = to_levels(self.guide.resize(subject.image.size, Image.Resampling.BICUBIC)) - clean
            if not (yield delta):
                return
        elif self.surrogate:
            delta = yield from searches.from_gradients(clean, self._slope(self.surrogate, subject, answer), dice)
        if delta is None and (delta := (yield from searches.from_noise(clean, dice))) is None:
            return
        if self.settings.search == "removal":
            yield from searches.patchwise_removal(delta)
        else:
            yield from searches.customised_sampling(clean, (yield from searches.shortened(delta)), dice)

    def _slope(self, surrogate: Classifier, subject: Subject, answer: Label) -> searches.Slope:
        twin, victim = surrogate.twin([Size.of(subject.image)], self.settings.fit), self.oracle.model
        if not (victim and victim.classes.matches(surrogate.classes)):
            answer = int(surrogate.stock_logits([subject.image], "stock").argmax())
        label = torch.tensor([answer], device=surrogate.hardware.device)

        @torch.enable_grad()
        def slope(levels: Tensor) -> tuple[float, Tensor]:
            levels = levels.requires_grad_()
            odds, _ = log_odds(surrogate.logits(twin(levels[None].to(label.device) / 255)), label)
            return odds.item(), torch.autograd.grad(odds, levels)[0].nan_to_num(0, 0, 0)

        return slope
