"""The thorough audit against AutoAttack's standard suite, with both tools' images rounded to 8 bits."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import workbench
import workbench.runs.tasks  # Neither tool is timed while it is imported.
from benchmarks.common import describe, labelled_photos, parser, print_table, subset
from workbench.images import read_image
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for
from workbench.models.twin import to_image, to_tensor
from workbench.runs.records import Summary

# AutoAttack has no counterpart to these two.
_WHITE_BOX: dict[str, Any] = {"preset": "thorough", "surrogates": "", "patch_area": 0}
_TURN = 8
_DIGITS_EPS = 32


def autoattack(net: nn.Module, x: Tensor, y: Tensor, eps: int, batch_size: int) -> tuple[int, float]:
    from pyautoattack import AutoAttack

    began = time.perf_counter()
    peer = AutoAttack(net, eps=eps / 255, seed=0, device=x.device)
    images, _ = peer.run_standard_evaluation(x, y, batch_size=batch_size)
    seconds = time.perf_counter() - began
    with torch.no_grad():
        return int(((net((255 * images).round() / 255).argmax(1) == y) & (net(x).argmax(1) == y)).sum()), seconds


def audit(images: Path, model: Any, eps: int, **more: Any) -> tuple[int, float]:
    """The time is the whole call's, with its checks, its files, the judge and the report."""
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        summary = workbench.audit(images, model, eps=eps, out=Path(out), **_WHITE_BOX, **more).summary
    assert isinstance(summary, Summary)
    assert summary.audit
    return summary.audit.worst[1].successes, time.perf_counter() - began


def row(name: str, count: int, turns: Sequence[tuple[int, float, int, float]]) -> list[object]:
    ours, our_time, theirs, their_time = map(sum, zip(*turns, strict=True))
    return [name, count, ours, theirs, f"{our_time:.0f}", f"{their_time:.0f}", f"{their_time / our_time:.1f}×"]


def photos(folder: Path, count: int, hardware: Hardware) -> list[object]:
    from torchvision.transforms import Normalize

    name, samples, turns = "resnet50.a1_in1k", labelled_photos(folder)[:count], []
    model = wait_for(load_classifier(name, hardware))
    net = nn.Sequential(Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), model.stock)
    for first in range(0, count, _TURN):
        some = samples[first : first + _TURN]
        x = torch.stack([to_tensor(model.squash(read_image(sample.path))) for sample in some]).to(hardware.device)
        y = torch.tensor([int(sample.label or 0) for sample in some], device=hardware.device)
        with tempfile.TemporaryDirectory() as scratch:
            ours = audit(subset(some, Path(scratch)), name, 1, fit="squash", first_class=0)
        turns.append((*ours, *autoattack(net, x, y, 1, hardware.batch_size)))
        print(row(name, first + len(some), turns), flush=True)
    return row(f"{name}, eps 1", count, turns)


def trained_against_pgd(x: Tensor, y: Tensor) -> nn.Module:
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(), nn.Flatten()
    net = nn.Sequential(*layers, nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 10)).to(x.device)
    optimiser = torch.optim.Adam(net.parameters(), 3e-3)
    for step in range(600):
        batch, eps = torch.randint(len(x), (64,)), _DIGITS_EPS / 255 * min(1, step / 150)
        delta = eps * (2 * torch.rand_like(x[batch]) - 1)
        for _ in range(5):
            loss = F.cross_entropy(net((x[batch] + delta.requires_grad_()).clamp(0, 1)), y[batch])
            delta = (delta.detach() + eps / 2 * torch.autograd.grad(loss, delta)[0].sign()).clamp(-eps, eps)
        optimiser.zero_grad()
        F.cross_entropy(net((x[batch] + delta).clamp(0, 1)), y[batch]).backward()
        optimiser.step()
    return net.eval().requires_grad_(False)


def digits(count: int, hardware: Hardware) -> list[object]:
    from sklearn.datasets import load_digits

    data = load_digits()
    levels = (torch.tensor(data.images, dtype=torch.float32) * 255 / 16).round()[:, None].repeat(1, 3, 1, 1)
    x, y = (levels / 255).to(hardware.device), torch.tensor(data.target, device=hardware.device)
    net = trained_against_pgd(x[count:], y[count:])
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count):
            Path(scratch, str(int(y[number]))).mkdir(exist_ok=True)
            to_image(levels[number]).save(Path(scratch, str(int(y[number])), f"{number}.png"))
        ours = audit(Path(scratch), net, _DIGITS_EPS)
    return row(
        f"digits, eps {_DIGITS_EPS}", count, [(*ours, *autoattack(net, x[:count], y[:count], _DIGITS_EPS, count))]
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--count", type=int, default=32, help="Photos; 0 leaves them out.")
    options.add_argument("--digits", type=int, default=500, help="Digits to audit; the rest train the model.")
    given = options.parse_args()
    print(describe(hardware := Hardware.choose()))
    rows = [digits(given.digits, hardware)] if given.digits else []
    rows += [photos(given.photos, given.count, hardware)] if given.count else []
    header = ["Case", "Pictures", "Our survivors", "AutoAttack's", "Our seconds", "AutoAttack's", "Ratio"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
