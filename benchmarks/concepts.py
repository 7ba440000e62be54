"""CGAA on ResNet-50: the published zebra rows, the drawn probe on real photos, the four untried ideas, a step's cost.

Each run is kept in OUT, so the benchmark goes on from where it was.
"""

import argparse
import copy
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch.nn import functional as F

import workbench
from benchmarks.common import describe, print_table
from workbench import paths
from workbench.attacks.base import Subject
from workbench.attacks.concept.albums import folder_album
from workbench.attacks.concept.lab import Lab, site_in
from workbench.attacks.concept.method import prepare
from workbench.attacks.presets import resolve
from workbench.attacks.settings import ConceptSettings
from workbench.engine.loop import optimise
from workbench.images import read_image
from workbench.judge.concept_verdicts import BASELINE, MAIN
from workbench.judge.probes import FILE, Concept
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for
from workbench.runs.concepts.wording import concept_of, sigma
from workbench.runs.folder import Run
from workbench.runs.records import ConceptSummary
from workbench.runs.wording import percent, rate_cells
from workbench.samples import Sample, find_samples

MODEL = "resnet50"
NEGATIVES = 120
IDEAS: dict[str, dict[str, Any]] = {
    "As published": {},
    "Max pooling": {"pooling": "max"},
    "Grad-CAM mask": {"confine": True},
    "layer3": {"layer": "layer3"},
    "layer2": {"layer": "layer2"},
}


def copied(samples: list[Sample], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for sample in samples:
        shutil.copy2(sample.path, folder)
    return folder


class Bench:
    def __init__(self, zebras: Path, striped: Path, backgrounds: Path, out: Path) -> None:
        self.zebras, self.striped, self.out = zebras, striped, out
        photos = find_samples(backgrounds)
        self.negatives, self.unseen = (
            copied(photos[:NEGATIVES], out / "negatives"),
            copied(photos[NEGATIVES:], out / "unseen"),
        )
        self.model = wait_for(load_classifier(MODEL, Hardware.choose()))
        self.lab = Lab(self.model, site_in(self.model, "layer4", "mean"), "stock")

    def run(self, name: str, images: Path, **changes: Any) -> tuple[Run, ConceptSummary]:
        given: dict[str, Any] = {
            "preset": "zebra-stripes",
            "concept": self.striped,
            "negatives": self.negatives,
            "others": "",
            "compare": False,
        }
        run = workbench.concept(images, MODEL, out=self.out / name.replace(" ", "-"), **given | changes)
        found = concept_of(run)
        assert found
        return run, found

    def table(self) -> None:
        """Every row is measured on the striped probes, whichever concept it attacked."""
        cases: dict[str, dict[str, Any]] = {
            "Suppress striped": {},
            "Add striped": {"direction": "add"},
            "Add dotted": {"direction": "add", "concept": "dotted"},
            "strong": {"preset": "strong", "direction": "suppress"},
        }
        runs = {name: self.run(name, self.zebras, **changes) for name, changes in cases.items()}
        first, _ = runs["Suppress striped"]
        striped, rows = Concept.read(first.folder / FILE, self.lab.site), []
        for name, arm in (("Suppress striped", BASELINE), *((name, MAIN) for name in cases)):
            run, found = runs[name]
            files = [(run.clean(s), run.adversarial(s) if arm == MAIN else run.arm(arm, s)) for s, _ in run.verdicts()]
            moved = [
                self.model.stock_layers([*map(read_image, pair)], "stock", lambda _, g: g.mean((2, 3)))[1]["layer4"]
                for pair in files
            ]
            raw = striped.vectors @ torch.stack(moved).diff(dim=1).mean(0)[0]
            own = found.arms[arm]
            cells = f"{raw[0]:+.1f}", f"{raw[1:].mean():+.1f}", sigma(float((raw / striped.spreads)[1:].mean()))
            rows.append(
                [
                    "BIM" if arm == BASELINE else name,
                    *cells,
                    f"{own.shifts.random:.1f}σ",
                    rate_cells(own.asr)[0],
                    f"{own.l2:.1f}",
                ]
            )
        print_table(["Attack", "Attacked probe", "Independent", "In spreads", "Random", "Class fooled", "L2"], rows)

    def drawn(self) -> None:
        real, unseen = (
            wait_for(self.lab.activations(folder_album(f, 10**6, 0, ()))) for f in (self.striped, self.unseen)
        )
        rows = []
        for name, negatives in (("built-in", ""), ("backgrounds", self.negatives)):
            run, _ = self.run(
                f"drawn {name}", find_samples(self.zebras)[0].path, concept="striped", negatives=negatives, steps=1
            )
            probe = Concept.read(run.folder / FILE, self.lab.site)
            rows.append([name, *(f"{(probe.score(own) > 0).sum()} of {len(own)}" for own in (real, unseen))])
        print_table(["Negatives", "Real striped photos found", "False alarms"], rows)

    def ideas(self) -> None:
        zebras = copied(find_samples(self.zebras)[4:7], self.out / "three-zebras")
        others = copied([Sample(paths.PHOTOS / "coffee.jpg", "")], self.out / "cup")
        cases = [(f"{name}, suppress", zebras, changes) for name, changes in IDEAS.items()]
        cases += [(f"λ {weight:g}, suppress", zebras, {"weight": weight}) for weight in (0.1, 1, 1e3, 1e5)]
        cases += [(f"{name}, add", others, changes | {"direction": "add"}) for name, changes in IDEAS.items()]

        def row(name: str, images: Path, changes: dict[str, Any]) -> list[str]:
            _, found = self.run(name, images, **changes)
            own, bim = found.arms[MAIN], found.arms[BASELINE]
            return [
                name,
                *(sigma(arm.shifts.independent) for arm in (own, bim)),
                rate_cells(own.asr)[0],
                f"{percent(own.shifts.on_object)} ({percent(found.object_area)})",
                *(f"{arm.ssim:.2f}" for arm in (own, bim)),
            ]

        header = ["Idea", "Independent", "BIM's", "Class fooled", "On the object (its area)", "SSIM", "BIM's"]
        print_table(header, (row(*case) for case in cases))

    def step(self) -> None:
        """The plain loop: the stock fp32 model with its weights collecting gradients, one picture, a hook."""
        sample = find_samples(self.zebras)[0]
        given = {"preset": "zebra-stripes", "images": sample.path, "others": "", "fit": "stock", "steps": 10**4}
        method = wait_for(prepare(resolve(ConceptSettings, given), {}))
        picture = self.model.as_input(read_image(sample.path), "stock")
        ours = optimise(method.assemble([Subject.of(sample, picture, 0)])[0])
        net, seen = copy.deepcopy(self.model.stock).requires_grad_(), []
        net.get_submodule("layer4").register_forward_hook(lambda *given: seen.append(given[2]))
        x = self.model.stock_pixels([picture], "squash").requires_grad_()
        vector, label = method.examiner.concept.vectors[0].to(x), torch.tensor([340], device=x.device)

        def plain(halved: bool = False) -> None:
            with torch.autocast(x.device.type, torch.bfloat16, enabled=halved):
                loss = F.cross_entropy(net(x), label) - 100 * seen.pop().mean((2, 3))[0] @ vector
            loss.backward()
            assert x.grad is not None
            x.data, x.grad = x.data + x.grad.sign() / 255, None
            loss.item()  # As such loops log it, which also waits for a GPU.

        steps: dict[str, Callable[[], object]] = {"Plain loop": plain, "Ours": lambda: next(ours).loss.item()}
        if self.model.hardware.dtype == torch.bfloat16:
            steps["Plain loop, bf16 autocast"] = lambda: plain(halved=True)
        seconds: dict[str, list[float]] = {name: [] for name in steps}
        for _ in range(15):
            for name, take in steps.items():
                began = time.perf_counter()
                take()
                seconds[name].append(time.perf_counter() - began)
        means = {name: fmean(times[3:]) for name, times in seconds.items()}
        rows = ([name, f"{1000 * mean:.0f}", f"{mean / means['Ours']:.2f}×"] for name, mean in means.items())
        print_table(["Step", "Milliseconds", "Against ours"], rows)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    for name in ("zebras", "striped", "backgrounds", "out"):
        options.add_argument(name, type=Path)
    parts = ["drawn", "step", "table", "ideas"]
    options.add_argument("--parts", nargs="+", default=parts, choices=parts)
    given = options.parse_args()
    print(describe(Hardware.choose()))
    bench = Bench(given.zebras, given.striped, given.backgrounds, given.out.absolute())
    for part in given.parts:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
