"""PAR and CISA against foolbox's Boundary attack: the median L2 distance after equally many 8-bit queries."""

import math
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import torch
from torch import Tensor, nn

import workbench
from benchmarks.common import describe, labelled_photos, parser, print_table, subset
from workbench.images import read_image
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for
from workbench.models.twin import to_image, to_tensor
from workbench.samples import Sample

VICTIM = "resnet18"


class _Spent(Exception):
    pass


class _Counted(nn.Module):
    """The victim as our attacks have it. Like them, Boundary is credited with its nearest query that fooled."""

    def __init__(self, model: Classifier, clean: Tensor, label: int, budget: int) -> None:
        super().__init__()
        self._model, self._clean, self._label, self._left = model, clean, label, budget
        self.nearest = math.inf

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > self._left:
            raise _Spent
        self._left -= len(x)
        pictures = [to_image((255 * one).round()) for one in x]
        logits = self._model.stock_logits(pictures, "squash")
        for picture, row in zip(pictures, logits, strict=True):
            if row.argmax() != self._label:
                self.nearest = min(self.nearest, (to_tensor(picture) - self._clean).norm().item())
        return logits


def boundary(model: Classifier, sample: Sample, budget: int) -> float:
    import foolbox

    torch.manual_seed(0)
    clean, label = to_tensor(model.squash(read_image(sample.path))), int(sample.label or 0)
    victim = _Counted(model, clean, label, budget).eval()
    attack = foolbox.attacks.BoundaryAttack(steps=budget)
    with suppress(_Spent):
        attack.run(foolbox.PyTorchModel(victim, (0, 1), "cpu"), clean[None], torch.tensor([label]))
    return victim.nearest


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--count", type=int, default=10, help="The first so many photos that the victim has right.")
    options.add_argument("--queries", type=int, default=1000)
    given = options.parse_args()
    print(describe(hardware := Hardware.choose()))
    model, samples = wait_for(load_classifier(VICTIM, hardware)), list[Sample]()
    for sample in labelled_photos(given.photos):
        if len(samples) < given.count and model.stock_logits([read_image(sample.path)], "squash").argmax() == int(
            sample.label or 0
        ):
            samples.append(sample)

    def row(name: str) -> list[str]:
        began, queries = time.perf_counter(), [given.queries]
        if name == "boundary":
            distances = [boundary(model, sample, given.queries) for sample in samples]
        else:
            with tempfile.TemporaryDirectory() as scratch:
                images, out = subset(samples, Path(scratch, "photos")), Path(scratch, "run")
                run = workbench.query(images, VICTIM, preset=name, queries=given.queries, fit="squash", out=out)
                distances = [v.distortion.l2 if v.trials[0].success else math.inf for _, v in run.verdicts()]
                queries = [record.steps for record in run.records()]
        seconds = (time.perf_counter() - began) / len(samples)
        return [name, f"{median(distances):.2f}", f"{max(distances):.2f}", f"{median(queries):.0f}", f"{seconds:.0f}"]

    print_table(
        ["Attack", "Median L2", "Largest", "Median queries", "Seconds an image"], map(row, ("par", "cisa", "boundary"))
    )


if __name__ == "__main__":
    main()
