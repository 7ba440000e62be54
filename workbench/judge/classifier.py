"""The judge of a classifier: saved files, the stock processor, the unmodified fp32 model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from torch import Tensor

from workbench.images import Size, read_image
from workbench.judge.distortion import measure
from workbench.judge.gradcam import grad_cam
from workbench.judge.verdicts import ClassifierVerdict, Guess, Reading, Trial
from workbench.models.classifier import Classifier


class Case(NamedTuple):
    clean: Path
    adversarial: Path
    label: int | None = None
    """Without one, the clean prediction is the label."""
    target: int | None = None
    explain: bool = False


def guess(model: Classifier, probabilities: Tensor, index: int) -> Guess:
    return Guess(index=index, name=model.classes.names[index], probability=probabilities[index].item())


def top_five(model: Classifier, probabilities: Tensor) -> list[Guess]:
    order = probabilities.argsort(descending=True, stable=True)
    return [guess(model, probabilities, index) for index in order[:5].tolist()]


def judge_classifier(model: Classifier, cases: Sequence[Case], fit: str) -> Iterator[ClassifierVerdict]:
    """Classify the files of a batch of cases."""
    pairs = [[read_image(case.clean), read_image(case.adversarial)] for case in cases]
    probabilities = model.stock_logits([image for pair in pairs for image in pair], fit).softmax(1)
    for case, images, rows in zip(cases, pairs, probabilities.split(2), strict=True):
        yield _verdict(model, case, images, rows, fit)


def _verdict(
    model: Classifier, case: Case, images: list[Image.Image], probabilities: Tensor, fit: str
) -> ClassifierVerdict:
    was, now = probabilities.argmax(1).tolist()
    label, target = was if case.label is None else case.label, case.target
    maps = grad_cam(model.stock, model.stock_pixels(images, fit)) if case.explain else None

    def meets_goal(prediction: int) -> bool:
        return bool(prediction != label if target is None else prediction == target)

    before, after = (
        Reading(
            top=top_five(model, row),
            attention=None if maps is None else maps[number].double().round(decimals=3).tolist(),
        )
        for number, row in enumerate(probabilities)
    )
    names = model.classes.names
    return ClassifierVerdict(
        distortion=measure(*images),
        trials=[Trial(clean=names[was], adversarial=names[now], success=meets_goal(now), already=meets_goal(was))],
        label=guess(model, probabilities[1], label),
        target=None if target is None else guess(model, probabilities[1], target),
        clean=before,
        adversarial=after,
        window=model.window(Size.of(images[0]), fit),
    )
