"""Time a ResNet-50 attack step against torchattacks and torchattack, and compare success on saved files.

Each tool runs in a process of its own, so that none gains from another's settings, and they take turns.
"""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor
from torchvision.transforms import Normalize

from benchmarks.common import describe, labelled_photos, parser, print_table
from workbench.attacks.base import Subject
from workbench.attacks.classifier import ClassifierMethod
from workbench.attacks.presets import resolve
from workbench.attacks.settings import ClassifierSettings
from workbench.engine.loop import optimise
from workbench.images import read_image
from workbench.judge.classifier import Case, Goal, judge_classifier
from workbench.judge.statistics import success_rate
from workbench.labels import Labelled
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for
from workbench.models.twin import to_image, to_tensor
from workbench.samples import Sample

MODEL = "resnet50.tv_in1k"
STEPS = 10
# The smallest budget that a file can hold, where a weaker attack would show first.
EPS, STEP = 1 / 255, 0.25 / 255

Attacker = Callable[[str, list[Sample], Tensor], Tensor]


@cache
def attacker(tool: str) -> Attacker:
    """Return a function from an attack's name and a batch to adversarial images in [0, 1]."""
    if tool.startswith("workbench"):
        return _ours("fp32" if tool.endswith("fp32") else "auto")
    import torchattack
    import torchattacks

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # Frozen, which the peers leave to the user and which spares torchattack a third of its work.
    model: Any = timm.create_model(MODEL, pretrained=True).eval().requires_grad_(False).to(device)
    normalise = Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])

    def attack(name: str, samples: list[Sample], x: Tensor) -> Tensor:
        settings = {"eps": EPS, "alpha": STEP, "steps": STEPS}
        if tool.startswith("torchattacks"):
            peer = getattr(torchattacks, name.upper())(torch.nn.Sequential(normalise, model).eval(), **settings)
        else:
            peer = getattr(torchattack, name.upper())(model, normalise, device, **settings)
        with torch.autocast(device.type, torch.bfloat16, enabled=tool.endswith("bf16")):
            adversarial: Tensor = peer(x.to(device), torch.tensor([int(s.label or 0) for s in samples], device=device))
        return adversarial

    return attack


def _ours(precision: str) -> Attacker:
    model = wait_for(load_classifier(MODEL, Hardware.choose(precision=precision)))

    def attack(name: str, samples: list[Sample], x: Tensor) -> Tensor:
        given = {"preset": name, "eps": EPS, "step_size": STEP, "steps": STEPS, "early_stop": False, "keep": "last"}
        settings = resolve(ClassifierSettings, given | {"fit": "squash", "first_class": 0})
        method = ClassifierMethod(settings, Labelled(samples), {MODEL: model}, {})
        subjects = [Subject(s, to_image((i * 255).round()), n) for n, (s, i) in enumerate(zip(samples, x, strict=True))]
        for state in optimise(method.assemble(subjects)[0]):
            best = state.best
        return best / 255

    return attack


def timed(tool: str, name: str, samples: list[Sample], clean: list[Path], folder: Path) -> float:
    """Attack one batch, save it, and return the seconds per image and step."""
    attack, x = attacker(tool), torch.stack([to_tensor(read_image(path)) for path in clean])
    began = time.perf_counter()
    adversarial = attack(name, samples, x).detach().cpu()
    seconds = time.perf_counter() - began
    for sample, image in zip(samples, adversarial, strict=True):
        to_image((image * 255).round()).save(folder / f"{tool}-{name}-{sample.stem}.png")
    return seconds / len(samples) / STEPS


def success(model: Classifier, samples: list[Sample], prefix: str, folder: Path) -> str:
    cases = [
        Case(folder / f"{s.stem}.png", folder / f"{prefix}-{s.stem}.png", Goal(int(s.label or 0))) for s in samples
    ]
    rate = success_rate(verdict.trials for verdict in judge_classifier(model, cases, "squash"))
    return f"{rate.successes} of {rate.count}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--count", type=int, default=40)
    arguments.add_argument("--batch-size", type=int, default=4)
    options = arguments.parse_args()
    hardware = Hardware.choose()
    print(describe(hardware))
    model = wait_for(load_classifier(MODEL, hardware))
    samples = labelled_photos(options.photos)[: options.count]
    peers = ["torchattacks", "torchattack"]
    tools = [*peers, "workbench fp32"] + ["torchattacks bf16", "workbench bf16"] * (hardware.dtype == torch.bfloat16)
    times: dict[tuple[str, str], list[float]] = {pair: [] for pair in product(("pgd", "mifgsm"), tools)}

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        spawn = multiprocessing.get_context("spawn")
        processes = {tool: stack.enter_context(ProcessPoolExecutor(1, spawn)) for tool in tools}
        for sample in samples:
            model.squash(read_image(sample.path)).save(folder / f"{sample.stem}.png")
        for start in range(0, len(samples), options.batch_size):
            batch = samples[start : start + options.batch_size]
            clean = [folder / f"{sample.stem}.png" for sample in batch]
            for (name, tool), seconds in times.items():
                seconds.append(processes[tool].submit(timed, tool, name, batch, clean, folder).result())
        step = {pair: statistics.median(seconds) for pair, seconds in times.items()}
        print_table(
            ("Attack", "Tool", "ms per image and step", "Speed against the faster peer", "Fooled"),
            (
                (
                    name,
                    tool,
                    f"{1000 * seconds:.1f}",
                    f"{min(step[name, peer] for peer in peers) / seconds:.2f}×",
                    success(model, samples, f"{tool}-{name}", folder),
                )
                for (name, tool), seconds in step.items()
            ),
        )


if __name__ == "__main__":
    main()
