"""What counts as better for a classifier."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.engine.loop import Score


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
