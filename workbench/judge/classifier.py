"""The judge of a classifier: saved files, the stock processor, the unmodified fp32 model."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from torch import Tensor

from workbench.images import Size, read_image
from workbench.judge.distortion import measure
from workbench.judge.gradcam import grad_cam
from workbench.judge.verdicts import ClassifierVerdict, Distortion, Guess, Reading, Trial, VictimTrial
from workbench.models.classifier import Classifier
from workbench.threads import in_threads

_REMEMBERED = 100_000
_clean_tops: dict[bytes, int] = {}
"""A sweep puts the same clean pictures to the same victims in every run."""


class Goal(NamedTuple):
    label: int | None = None
    """Without one, the clean prediction is the label."""
    target: int | None = None

    def trial(self, model: Classifier, was: int, now: int) -> Trial:
        label, names = was if self.label is None else self.label, model.classes.names
        already, success = (top != label if self.target is None else top == self.target for top in (was, now))
        return Trial(clean=names[was], adversarial=names[now], success=success, already=already)


class Case(NamedTuple):
    clean: Path
    adversarial: Path
    goal: Goal
    explain: bool = False


class Victim(NamedTuple):
    name: str
    model: Classifier
    white_box: bool
    goals: Sequence[Goal]
    """One for each case."""


def guess(model: Classifier, probabilities: Tensor, index: int) -> Guess:
    return Guess(index=index, name=model.classes.names[index], probability=probabilities[index].item())


def top_five(model: Classifier, probabilities: Tensor) -> list[Guess]:
    order = probabilities.argsort(descending=True, stable=True)
    return [guess(model, probabilities, index) for index in order[:5].tolist()]


def judge_classifier(
    model: Classifier, cases: Sequence[Case], fit: str, victims: Sequence[Victim] = ()
) -> Iterator[ClassifierVerdict]:
    """Classify the files of a batch of cases."""
    pairs, distortions = zip(*in_threads(_read, cases), strict=True)
    probabilities = model.stock_logits([image for pair in pairs for image in pair], fit).softmax(1)
    own = probabilities.argmax(1).view(-1, 2).tolist()
    others = [own if victim.model is model else _tops(victim.model, pairs, fit) for victim in victims]
    for number, (case, images, rows) in enumerate(zip(cases, pairs, probabilities.split(2), strict=True)):
        verdict = _verdict(model, case, images, distortions[number], rows, fit)
        for (name, victim, white_box, goals), tops in zip(victims, others, strict=True):
            trial = goals[number].trial(victim, *tops[number])
            verdict.victims.append(VictimTrial(**dict(trial), victim=name, family=victim.family, white_box=white_box))
        yield verdict


def _read(case: Case) -> tuple[list[Image.Image], Distortion]:
    images = [read_image(case.clean), read_image(case.adversarial)]
    return images, measure(*images)


def _tops(model: Classifier, pairs: Sequence[list[Image.Image]], fit: str) -> list[list[int]]:
    """The top class of each pair's clean and adversarial picture."""
    fit = fit if model.geometry else "stock"
    # A module's weights do not tell all that it does, so nothing is remembered of it.
    about = repr((model.identity, fit, model.hardware.device)) if model.identity.library != "module" else None
    keys = [hashlib.sha256(f"{about} {clean.size}".encode() + clean.tobytes()).digest() for clean, _ in pairs]
    known = {key: _clean_tops[key] for key in keys if key in _clean_tops}
    new = {key: clean for key, (clean, _) in zip(keys, pairs, strict=True) if key not in known}
    tops = model.stock_logits([*new.values(), *(adversarial for _, adversarial in pairs)], fit).argmax(1).tolist()
    known |= zip(new, tops, strict=False)
    if about and len(_clean_tops) < _REMEMBERED:
        _clean_tops.update(known)
    return [[known[key], now] for key, now in zip(keys, tops[len(new) :], strict=True)]


def _verdict(
    model: Classifier, case: Case, images: list[Image.Image], distortion: Distortion, probabilities: Tensor, fit: str
) -> ClassifierVerdict:
    was, now = probabilities.argmax(1).tolist()
    label, target = was if case.goal.label is None else case.goal.label, case.goal.target
    maps = grad_cam(model.stock, model.stock_pixels(images, fit)) if case.explain else None
    before, after = (
        Reading(
            top=top_five(model, row),
            attention=None if maps is None else maps[number].double().round(decimals=3).tolist(),
        )
        for number, row in enumerate(probabilities)
    )
    return ClassifierVerdict(
        distortion=distortion,
        trials=[case.goal.trial(model, was, now)],
        label=guess(model, probabilities[1], label),
        target=None if target is None else guess(model, probabilities[1], target),
        clean=before,
        adversarial=after,
        window=model.window(Size.of(images[0]), fit),
        labelled=case.goal.label is not None,
    )
