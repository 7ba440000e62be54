"""The checks that try the model itself, on a few pictures, before the audit begins."""

import copy
import time
from collections.abc import Generator, Sequence
from dataclasses import replace

import torch
from PIL import Image, ImageOps
from torch import Tensor

from workbench.attacks.audit.rounds import Arena, Quarry, Round
from workbench.attacks.base import Subject
from workbench.engine.objectives import log_odds
from workbench.judge.audit_verdicts import Check

_UNBOUNDED = Round("unbounded", 50, start="clean")
_STEADY = 0.25
_SHORT = Round("short", 5)


def probe(
    arena: Arena, subjects: Sequence[Subject], budgets: Sequence[float]
) -> Generator[None, None, tuple[list[Check], float]]:
    """Return the checks, and the seconds of one step on one picture."""
    checks = _of_outputs(arena, [subject.image for subject in subjects])
    arena.gives_probabilities = not checks[0].passed and not arena.model.identity.single_logit
    quarries = arena.quarries(subjects, [None] * len(subjects), 0)
    _gradients(arena, quarries[:1])  # The first pass also makes the tuned copy.
    began = time.monotonic()
    gradients, count = _gradients(arena, quarries), len(quarries)
    usable = int((gradients.isfinite().all(1) & gradients.any(1)).sum())
    pace = (time.monotonic() - began) / count
    finding = f"{usable} of {count} pictures have a gradient that is finite and not zero."
    checks.append(Check(name="Gradients flow", passed=usable == count, finding=finding))
    checks += [_steadiness(arena, quarries)] if usable == count else []
    broken = []
    for bout, eps, norm in ((_SHORT, budgets[0], None), (_SHORT, budgets[-1], None), (_UNBOUNDED, 255, "linf")):
        attempts = yield from arena.fight(bout, quarries, arena.space(quarries, eps, norm))
        broken.append(sum(attempt.broke for attempt in attempts))
    least, most, unbounded = broken
    finding = (
        f"Of {count} pictures, a short attack broke {least} at the smallest budget and {most} at the largest. "
        f"With no budget at all, {unbounded} broke."
    )
    passed = least <= most + 1 and unbounded == count
    return [*checks, Check(name="Success rises with eps, to 100%", passed=passed, finding=finding)], pace


def _of_outputs(arena: Arena, images: list[Image.Image]) -> list[Check]:
    first, second = (arena.model.stock_logits(images, arena.fit) for _ in range(2))
    outputs = torch.cat([first, arena.model.stock_logits([ImageOps.invert(image) for image in images], arena.fit)])
    low, high, change = outputs.min().item(), outputs.max().item(), (first - second).abs().max().item()
    bounded = low >= 0 and high <= 1
    advice = " They look like probabilities, which weaken attacks; leave out the softmax or sigmoid." * bounded
    return [
        Check(
            name="Outputs are logits", passed=not bounded, finding=f"Outputs run from {low:.3g} to {high:.3g}.{advice}"
        ),
        Check(
            name="The model is deterministic",
            passed=change <= 1e-4 * max(abs(low), abs(high)),
            finding=f"Two passes over the same pictures differ by {change:.3g}.",
        ),
    ]


def _steadiness(arena: Arena, quarries: Sequence[Quarry]) -> Check:
    """Shattered gradients are finite and point anywhere. Our own defences are left out: they have a smooth stand-in."""
    model = copy.copy(arena.model.in_fp32())
    model.defence = None
    bare = replace(arena, model=model)
    likeness = torch.cosine_similarity(_gradients(bare, quarries), _gradients(bare, quarries, 0.5), eps=1e-30)
    cosine = likeness.median().item()
    finding = f"Under noise of half a level, a gradient keeps a cosine of {cosine:.2f} with itself."
    advice = " Something in the model masks its gradient, so the attacks may miss." * (cosine < _STEADY)
    return Check(name="Gradients are steady", passed=cosine >= _STEADY, finding=finding + advice)


@torch.enable_grad()
def _gradients(arena: Arena, quarries: Sequence[Quarry], noise: float = 0) -> Tensor:
    """A row for each picture."""
    space = arena.space(quarries, 1, "linf")
    dice = [torch.Generator().manual_seed(quarry.subject.seed) for quarry in quarries]
    x = ((space.clean + noise * space.project(space.noise(dice))) / 255).requires_grad_()
    members = torch.arange(len(x), device=x.device)
    odds, _ = log_odds(arena.logits(quarries)(x, members), members.new_tensor([quarry.label for quarry in quarries]))
    return torch.autograd.grad(odds.sum(), x)[0].flatten(1)
