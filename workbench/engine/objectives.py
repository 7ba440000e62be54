"""What counts as better for a classifier, and sums of terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.engine.loop import Objective, Score


def log_odds(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's log-odds of its class, and that class's lead over the best other one."""
    own = logits.gather(1, classes[:, None])[:, 0]
    others = logits.scatter(1, classes[:, None], -torch.inf)
    return own - others.logsumexp(1), (own - others.amax(1)).detach()


@dataclass(frozen=True)
class ClassObjective:
    """Move each image into its class if `targeted`, and out of it otherwise.

    The loss is the log-odds. Its gradient points the same way as cross-entropy's, so a normalised
    step is the same, but it does not round to zero when the model is sure.
    """

    logits: Callable[[Tensor], Tensor]
    classes: Tensor
    targeted: bool
    confidence: float
    """An image is done when its target, or all classes but its label, hold this much probability."""

    def __call__(self, x: Tensor, members: Tensor) -> Score:
        sign = 1 if self.targeted else -1
        odds, lead = (sign * value for value in log_odds(self.logits(x), self.classes[members]))
        # The lead must also outlast what separates the tuned path from the stock one.
        done = (odds >= math.log(self.confidence / (1 - self.confidence))) & (lead > 0.5)
        return Score(loss=-odds, success=lead > 0, rank=-lead, done=done)


@dataclass(frozen=True)
class WithTerms:
    """An objective whose loss also has weighted terms, each giving a value per image."""

    objective: Objective
    terms: Sequence[tuple[float, Callable[[Tensor], Tensor]]]

    def __call__(self, x: Tensor, members: Tensor) -> Score:
        score = self.objective(x, members)
        return score._replace(loss=score.loss + sum(weight * term(x) for weight, term in self.terms))
