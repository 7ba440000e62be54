"""What counts as better for a patch: its class, in expectation over scenes."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.engine.loop import Score
from workbench.engine.objectives import log_odds
from workbench.engine.placing import scenes
from workbench.engine.rows import Rows
from workbench.placement import Placement
from workbench.tensors import sent

_MARGIN = 2


class Shots(NamedTuple):
    """Some scenes that wait for the patch."""

    frames: Tensor
    placements: Sequence[Placement]
    camera_seed: int | None
    rest: Tensor | None = None
    share: float = 1
    """For frames that are only a part of a picture: the logits of the rest, and that part's share."""

    def with_patch(self, patch: Tensor, alpha: Tensor) -> Tensor:
        dice = None if self.camera_seed is None else random.Random(self.camera_seed)
        return scenes(patch, alpha, sent(self.frames, patch.device, patch.dtype), self.placements, dice)


class Victim(NamedTuple):
    logits: Callable[[Tensor], Tensor]
    target: int

    def odds(self, patch: Tensor, alpha: Tensor, shots: Shots) -> tuple[Tensor, Tensor]:
        """Each scene's log-odds of the target, and its lead."""
        logits = self.logits(shots.with_patch(patch, alpha))
        if shots.rest is not None:
            logits = torch.lerp(shots.rest, logits, shots.share)
        odds, lead = log_odds(logits, torch.full((len(logits),), self.target, device=logits.device))
        return odds.to(patch.device), lead.to(patch.device)


def scene_loss(odds: Tensor) -> Tensor:
    """The logarithm keeps hopeless scenes from drowning out those that can be won."""
    return F.softplus(-odds).log1p().mean()


@dataclass
class PatchObjective:
    victims: Sequence[Victim]
    alpha: Tensor
    deal: Callable[[int, int], Shots]
    """From a step and a victim's place to that step's scenes."""
    step: int
    eager: bool
    """Learn from every scene alike, won or not. That is quicker while the patch is still forming."""
    note: Callable[[Tensor], None] | None = None
    """Is told how much each scene had to teach."""

    def __call__(self, x: Tensor, rows: Rows) -> Score:
        results = []
        for number, victim in enumerate(self.victims):
            odds, lead = victim.odds(x[0], self.alpha, self.deal(self.step, number))
            results.append((odds, lead))
            if self.note:  # The slope of the loss, a little on the safe side: steepest where a scene is nearly won.
                shortfall = _MARGIN - odds.detach()
                self.note(shortfall.sigmoid() / (1 + F.softplus(shortfall)))
        odds, lead = map(torch.cat, zip(*results, strict=True))
        self.step += 1
        loss = scene_loss(odds)[None]
        if self.eager:  # The value stays that of the one loss, so that its curve has no jump.
            loss = loss.detach() - (odds - odds.detach()).mean() / 4
        return Score(loss, (lead > 0).float().mean()[None], loss, torch.zeros(1, dtype=torch.bool, device=x.device))
