"""What counts as better for a classifier, and sums of terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.engine.loop import Objective, Score
from workbench.engine.rows import Rows


def log_odds(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's log-odds of its class, and that class's lead over the best other one."""
    own = logits.gather(1, classes[:, None])[:, 0]
    others = logits.scatter(1, classes[:, None], -torch.inf)
    return own - others.logsumexp(1), (own - others.amax(1)).detach()


def logit_ratio(logits: Tensor, classes: Tensor, rivals: Tensor | None = None) -> Tensor:
    """DLR (Croce and Hein 2020): a class's lead over its rival, or over the best other, in units of the logits' spread.

    With too few classes to measure a spread, it is the plain lead.
    """
    others = logits.scatter(1, classes[:, None], -torch.inf)
    rival = others.amax(1) if rivals is None else logits.gather(1, rivals[:, None])[:, 0]
    lead, needed = logits.gather(1, classes[:, None])[:, 0] - rival, 3 if rivals is None else 4
    if logits.shape[1] < needed:
        return lead
    top = logits.topk(needed).values
    return lead / (top[:, 0] - top[:, 2:].mean(1) + 1e-12)


@dataclass(frozen=True)
class ClassObjective:
    """Move each image into its class if `targeted`, and out of it otherwise.

    The gradient of the log-odds points the same way as cross-entropy's, so a normalised step is the
    same, but it does not round to zero when the model is sure. They differ in how they weigh copies.
    """

    logits: Callable[[Tensor, Rows], Tensor]
    classes: Tensor
    targeted: bool
    confidence: float
    """An image is done when its target, or all classes but its label, hold this much probability."""
    loss: str = "log-odds"

    def __call__(self, x: Tensor, rows: Rows) -> Score:
        return self.score(self.logits(x, rows), rows)

    def score(self, logits: Tensor, rows: Rows) -> Score:
        sign, classes = 1 if self.targeted else -1, self.classes[rows.members]
        odds, lead = (sign * value for value in log_odds(logits, classes))
        loss = -odds
        if self.loss == "cross-entropy":
            loss = sign * F.softplus(-sign * odds)
        elif self.loss == "logit":
            loss = -sign * logits.gather(1, classes[:, None])[:, 0]
        elif self.loss == "dlr":
            loss = -sign * logit_ratio(logits, classes)
        # The lead must also outlast what separates the tuned path from the stock one.
        done = (odds >= math.log(self.confidence / (1 - self.confidence))) & (lead > 0.5)
        return Score(loss, success=lead > 0, rank=-lead, done=done)


@dataclass
class ConceptObjective:
    """CGAA: the class's loss, less `pull` times a concept's score."""

    on_class: ClassObjective
    """Its logits have that score as a last column, so that one pass gives both."""
    pull: float
    latest: Tensor = field(init=False)

    def __call__(self, x: Tensor, rows: Rows) -> Score:
        outputs = self.on_class.logits(x, rows)
        score, self.latest = self.on_class.score(outputs[:, :-1], rows), outputs[:, -1].detach()
        loss = score.loss - self.pull * outputs[:, -1]
        return score._replace(loss=loss, rank=loss)


@dataclass(frozen=True)
class FeatureObjective:
    """Turn each image's features away from its clean self's, seen the same way. It needs no class."""

    features: Callable[[Tensor, Rows], Sequence[Tensor]]
    """One tensor for each model."""
    clean: Tensor

    def __call__(self, x: Tensor, rows: Rows) -> Score:
        with torch.no_grad():
            before = self.features(self.clean[rows.members], rows)
        pairs = zip(self.features(x, rows), before, strict=True)
        loss = torch.stack([F.cosine_similarity(now.flatten(1), was.flatten(1)) for now, was in pairs]).mean(0)
        return Score(loss, (1 - loss).clamp(0, 1), loss, torch.zeros_like(loss, dtype=torch.bool))


@dataclass(frozen=True)
class WithTerms:
    """An objective whose loss also has weighted terms, each giving a value per image."""

    objective: Objective
    terms: Sequence[tuple[float, Callable[[Tensor], Tensor]]]

    def __call__(self, x: Tensor, rows: Rows) -> Score:
        score = self.objective(x, rows)
        return score._replace(loss=score.loss + sum(weight * term(x) for weight, term in self.terms))
