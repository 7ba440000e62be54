"""Time until a 64 px toaster patch fools ResNet-18 in 70% of placements: the workbench against ART.

Both tools' patches are saved as they train, and judged afterwards by the workbench's judge.
"""

import itertools
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import workbench
from benchmarks.common import describe, parser, print_table
from workbench.attacks.presets import resolve
from workbench.attacks.settings import PatchSettings
from workbench.events import Progress
from workbench.images import read_image
from workbench.judge.patch import Aim, PatchJudge
from workbench.judge.statistics import success_rate
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for
from workbench.models.twin import to_tensor
from workbench.placement import Protocol
from workbench.runs.runner import run_events
from workbench.runs.wording import percent
from workbench.samples import find_samples

TOASTER, SIDE, GOAL, SCALES = 859, 64, 0.7, (0.7, 1.2)
Snapshots = Iterator[tuple[float, Image.Image]]


def ours(backgrounds: Path, photos: Path, seed: int) -> Snapshots:
    """The default preset, as a user runs it. Validation and saving are on the clock."""
    with tempfile.TemporaryDirectory() as out:
        given = {
            "images": backgrounds,
            "test_images": photos,
            "target": TOASTER,
            "size": SIDE,
            "seed": seed,
            "out": out,
        }
        began = None
        for event in run_events(resolve(PatchSettings, given)):
            if began is None and (Path(out) / "run.json").exists():
                began = time.perf_counter()
            if began and isinstance(event, Progress) and event.validation:
                paused = time.perf_counter()
                yield paused - began, read_image(workbench.open_run(out).patch, keep_alpha=True)
                began += time.perf_counter() - paused


def art(backgrounds: Path, learning_rate: float, batch_size: int, every: float) -> Snapshots:
    """ART gets frozen weights and decoded pictures. It has no quarter turns, so it gets each batch turned instead.

    Turning the patch in place, with its optimiser's state, is the same as placing it turned.
    """
    from art.attacks.evasion import AdversarialPatchPyTorch
    from art.estimators.classification import PyTorchClassifier

    model = wait_for(load_classifier("resnet18", Hardware.choose("auto", "fp32")))
    frames = np.stack([to_tensor(model.squash(read_image(s.path))).numpy() for s in find_samples(backgrounds)])
    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    estimator = PyTorchClassifier(
        model.stock, torch.nn.CrossEntropyLoss(), (3, 224, 224), 1000, clip_values=(0, 1), preprocessing=(mean, std)
    )
    low, high = (scale * SIDE / 224 for scale in SCALES)
    attack = AdversarialPatchPyTorch(
        estimator,
        rotation_max=0.0,
        scale_min=low,
        scale_max=high,
        learning_rate=learning_rate,
        max_iter=1,
        batch_size=batch_size,
        patch_shape=(3, SIDE, SIDE),
        patch_type="square",
        verbose=False,
    )
    attack.use_logits = True  # As `generate` would find. Its steps are taken one by one here, to be timed.
    np.random.seed(0)
    torch.manual_seed(0)
    targets, spent = torch.eye(1000)[[TOASTER] * batch_size].to(estimator.device), 0.0
    for due in itertools.count(every, every):
        while spent < due:
            began = time.perf_counter()
            quarters = np.random.randint(4)
            for tensor in (attack._patch.data, *attack._optimizer.state[attack._patch].values()):
                if tensor.ndim == 3:
                    tensor.copy_(tensor.rot90(quarters, (1, 2)).clone())
            batch = torch.from_numpy(frames[np.random.choice(len(frames), batch_size)]).to(estimator.device)
            attack._optimizer.zero_grad()
            attack._train_step(batch, targets)
            spent += time.perf_counter() - began
        levels = (255 * attack._patch.detach().cpu()).round().byte().permute(1, 2, 0)
        yield spent, Image.fromarray(levels.numpy()).convert("RGBA")


def judged(patch: Image.Image, pictures: Path, placements: int, count: int | None = None) -> float:
    model = wait_for(load_classifier("resnet18", Hardware.choose("auto", "fp32")))
    judge = PatchJudge([Aim(model, TOASTER)], patch, Protocol(SIDE, SCALES, "quarter", 0, False), "squash", 0, False)
    trials = (
        [trial for trial, _ in judge.trials(read_image(sample.path), sample.stem, placements, 0)]
        for sample in find_samples(pictures)[:count]
    )
    return success_rate(trials).rate or 0


def race(name: str, snapshots: Snapshots, photos: Path, limit: float) -> tuple[float, float]:
    """The first time at which the goal is met, or else the last time tried; and the best rate seen."""
    best, seconds, latest = 0.0, 0.0, None
    for seconds, patch in snapshots:
        if patch != latest:
            # Two placements a photo rule out most snapshots; the rest get all ten.
            rate, latest = judged(patch, photos, 2), patch
            rate = judged(patch, photos, 10) if rate >= GOAL - 0.03 else rate
            best = max(best, rate)
            print(f"{name}: {percent(rate)} at {seconds:.0f} s", flush=True)
        if best >= GOAL or seconds >= limit:
            break
    return seconds, best


def main() -> None:
    options = parser(__doc__)
    options.add_argument("backgrounds", type=Path)
    options.add_argument("--rates", nargs="+", type=float, default=[0.02, 0.05, 0.15], help="ART's, to try.")
    options.add_argument("--trial", type=float, default=40, help="Seconds that each rate gets.")
    options.add_argument("--patience", type=float, default=5.5, help="ART is stopped at this many times our time.")
    arguments = options.parse_args()
    print(describe(Hardware.choose()))
    own, own_rate = race("workbench", ours(arguments.backgrounds, arguments.photos, 0), arguments.photos, math.inf)

    runs = {rate: art(arguments.backgrounds, rate, 4, arguments.trial) for rate in arguments.rates}
    firsts = {rate: next(snapshots) for rate, snapshots in runs.items()}
    scores = {rate: judged(patch, arguments.backgrounds, 1) for rate, (_, patch) in firsts.items()}
    print_table(("ART's learning rate", "On the backgrounds"), ((rate, percent(s)) for rate, s in scores.items()))
    chosen = max(scores, key=scores.__getitem__)
    snapshots = itertools.chain([firsts[chosen]], runs[chosen])
    theirs, their_rate = race("ART", snapshots, arguments.photos, arguments.patience * own)
    ratio = f"{'' if their_rate >= GOAL else 'over '}{theirs / own:.1f}×"
    print_table(
        ("Tool", "Seconds", "Best success", "Ratio"),
        [
            ("Workbench", round(own), percent(own_rate), ""),
            (f"ART at {chosen}", round(theirs), percent(their_rate), ratio),
        ],
    )


if __name__ == "__main__":
    main()
