"""Transfer from ResNet-18 at eps 16: our presets against BSR, the published ones against torchattack's, and MAP's gain.

Everything is kept in OUT, so a part goes on from where it was, also with a larger --count.
"""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import workbench
from benchmarks.common import describe, labelled_photos, parser, print_table, subset
from workbench.images import read_image
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for
from workbench.models.twin import to_image, to_tensor
from workbench.runs.records import Summary
from workbench.runs.wording import interval, percent
from workbench.samples import Sample

SURROGATE = "resnet18"
TUNED_ON = ["resnet50", "convnext-tiny", "vit-small"]
UNSEEN = "vit-base"
ONE_PASS = ["mifgsm", "nifgsm", "dim", "tim", "sgm"]
MANY_PASSES = ["vmifgsm", "sim", "admix", "sia", "bsr"]
# torchattack 1.7.2 overwrites the momentum of its NIFGSM, TIFGSM and SINIFGSM, so ours are also run without any.
PEERS: dict[str, tuple[str, dict[str, Any], bool]] = {
    "mifgsm": ("MIFGSM", {}, False),
    "nifgsm": ("NIFGSM", {}, True),
    "vmifgsm": ("VMIFGSM", {"n": 20}, False),
    "dim": ("DIFGSM", {"diversity_prob": 0.5}, False),
    "tim": ("TIFGSM", {}, True),
    "sim": ("SINIFGSM", {"m": 5}, True),
    "admix": ("Admix", {}, False),
    "bsr": ("BSR", {}, False),
    "sgm": ("SGM", {"hook_cfg": "resnet18"}, False),
}
_TURN = 4

Tool = Callable[[Sequence[Sample], Path], float]
"""Writes the samples' adversarial images into a folder, and returns the seconds of its attack."""


def ours(**settings: Any) -> Tool:
    def attack(samples: Sequence[Sample], folder: Path) -> float:
        images = subset(samples, folder / "photos")
        run = workbench.classifier(images, SURROGATE, fit="squash", first_class=0, out=folder / "run", **settings)
        shutil.copytree(run.folder / "adversarial", folder, dirs_exist_ok=True)
        return run.manifest.timings["attack"]

    return attack


def torchattacks_own(preset: str, bf16: bool = False) -> Tool:
    """The same weights, frozen, in torchvision's module, whose layer names its SGM needs."""

    def attack(samples: Sequence[Sample], folder: Path) -> float:
        import torchattack
        import torchvision

        model = wait_for(load_classifier(SURROGATE, Hardware.choose()))
        net, device = torchvision.models.resnet18().eval().requires_grad_(False), model.hardware.device
        net.load_state_dict(model.stock.state_dict())
        name, more, _ = PEERS[preset]
        normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        peer = getattr(torchattack, name)(net.to(device), normalise, device, eps=16 / 255, **more)
        x = torch.stack([to_tensor(model.squash(read_image(sample.path))) for sample in samples]).to(device)
        y = torch.tensor([int(sample.label or 0) for sample in samples], device=device)
        began = time.perf_counter()
        # On a CPU its many copies run fastest one image at a time. Admix draws its other pictures from the batch.
        size = 1 if preset == "bsr" and device.type == "cpu" else len(x)
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            batches = zip(x.split(size), y.split(size), strict=True)
            images: Tensor = torch.cat([peer(*batch).detach().cpu() for batch in batches])
        seconds = time.perf_counter() - began
        for sample, image in zip(samples, images, strict=True):
            to_image((255 * image).round()).save(folder / f"{sample.stem}.png")
        return seconds

    return attack


def take_turns(tools: dict[str, Tool], samples: list[Sample], photos: Path, out: Path) -> dict[str, float]:
    """Print each tool's success, and return its seconds an image."""
    seconds = dict.fromkeys(tools, 0.0)
    for first in range(0, len(samples), _TURN):
        for name, tool in tools.items():
            turn, some = out / name / f"turn-{first}", samples[first : first + _TURN]
            if not (note := turn / f"seconds-for-{len(some)}").exists():
                shutil.rmtree(turn, ignore_errors=True)
                turn.mkdir(parents=True)
                note.write_text(str(tool(some, turn)))
            seconds[name] += float(note.read_text()) / len(samples)
            (images := out / name / f"images-{len(samples)}").mkdir(exist_ok=True)
            for sample in some:
                shutil.copy(turn / f"{sample.stem}.png", images)
    rows = []
    for name in tools:
        images, judged = (out / name / f"{part}-{len(samples)}" for part in ("images", "judged"))
        summary = workbench.evaluate(images, photos, victims=[*TUNED_ON, UNSEEN], fit="squash", out=judged).summary
        assert isinstance(summary, Summary)
        rates = [victim.asr for victim in summary.victims.values()]
        mean = percent(float(np.mean([asr.rate or 0 for asr in rates[: len(TUNED_ON)]])))
        every = summary.transfer["All victims"]
        cells = [percent(asr.rate) for asr in rates]
        rows.append(
            [name, f"{seconds[name]:.2f}", *cells[:-1], mean, cells[-1], f"{percent(every.rate)} ({interval(every)})"]
        )
    print_table(["Attack", "Seconds an image", *TUNED_ON, "Their mean", UNSEEN, "All four, pooled"], rows)
    return seconds


def race(samples: list[Sample], photos: Path, out: Path) -> None:
    tools = {"torchattack bsr": torchattacks_own("bsr"), "strong": ours(preset="strong"), "max": ours(preset="max")}
    if Hardware.choose().dtype == torch.bfloat16:
        tools["torchattack bsr, bf16"] = torchattacks_own("bsr", bf16=True)
    seconds = take_turns(tools, samples, photos, out)
    peers = [name for name in tools if name.startswith("torchattack")]
    rows = ([name, *(f"{seconds[peer] / seconds[name]:.1f}×" for peer in peers)] for name in ("strong", "max"))
    print_table(["Speed against", *peers], rows)


def peers(samples: list[Sample], photos: Path, out: Path, presets: Sequence[str]) -> None:
    tools: dict[str, Tool] = {}
    for preset in presets:
        tools |= {preset: ours(preset=preset), f"torchattack {preset}": torchattacks_own(preset)}
        if PEERS[preset][2]:
            tools[f"{preset} without momentum"] = ours(preset=preset, momentum=0)
    take_turns(tools, samples, photos, out)


def map_gain(samples: list[Sample], out: Path, preset: str, steps: int) -> list[str]:
    images, victims = subset(samples, out / f"first-{len(samples)}"), [*TUNED_ON, UNSEEN]
    given: dict[str, Any] = {"preset": preset, "steps": steps, "fit": "squash", "paired": True}
    sweep = workbench.transfer(images, SURROGATE, victims, out=out / f"map-{preset}-{steps}-{len(samples)}", **given)
    cells = [preset, str(steps), str(len(samples))]
    for group in ("CNNs", "ViTs"):
        without, with_it = (row for row in sweep.rows if row.labels["victim"] == group)
        gain = with_it.gain
        assert gain
        cells += [
            f"{percent(without.asr.rate)} → {percent(with_it.asr.rate)}",
            f"{100 * gain.points:+.1f} ({100 * gain.low:+.0f} to {100 * gain.high:+.0f})",
        ]
    return cells


def main() -> None:
    options = parser(__doc__)
    options.add_argument("out", type=Path)
    options.add_argument("--parts", nargs="+", default=["race", "peers", "map"], choices=["race", "peers", "map"])
    options.add_argument("--count", type=int, default=100, help="Photos for the race and for MAP's one-pass presets.")
    options.add_argument("--few", type=int, default=24, help="Photos for the rest.")
    options.add_argument("--presets", nargs="+", default=[*ONE_PASS, *MANY_PASSES])
    given = options.parse_args()
    print(describe(Hardware.choose()))
    samples, out = labelled_photos(given.photos), given.out.absolute()
    if "race" in given.parts:
        race(samples[: given.count], given.photos, out)
    if "peers" in given.parts:
        peers(samples[: given.few], given.photos, out, [preset for preset in given.presets if preset in PEERS])
    if "map" in given.parts:
        cases = [(given.count, preset, steps) for steps in (10, 50) for preset in ONE_PASS]
        cases += [(given.few, preset, 10) for preset in MANY_PASSES]
        rows = (map_gain(samples[:count], out, name, steps) for count, name, steps in cases if name in given.presets)
        print_table(["Preset", "Steps", "Photos", "CNNs", "Gain", "ViTs", "Gain"], rows)


if __name__ == "__main__":
    main()
