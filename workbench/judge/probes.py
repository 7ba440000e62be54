"""Linear probes for a concept: the one that is attacked, and independent ones that share no picture with it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self, TypeVar

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional as F

from workbench.errors import InputError
from workbench.judge.concept_verdicts import Accuracy
from workbench.judge.statistics import wilson
from workbench.models.identity import Identity

S = TypeVar("S", Tensor, range)

FILE = "concept.safetensors"
DIGEST = 12
FEWEST = 20
_CUTS = (0, 0.35, 0.55, 0.75, 1)
"""The attacked probe's pictures, those of two independent ones, and those of the test."""
_TENSORS = ("vectors", "biases", "present", "absent")
# Strong, because probes from other pictures then agree: weakly regularised ones fit their few pictures' quirks.
_DECAY = 0.03


class Site(BaseModel, frozen=True):
    """Where a vector has a meaning."""

    model: Identity
    layer: str
    pooling: str

    def __str__(self) -> str:
        weights = (self.model.revision or self.model.sha256 or "")[:7]
        return f"{self.layer} ({self.pooling} pooling) of {self.model.source} at {weights}"

    def is_same(self, other: "Site") -> bool:
        """The weights decide, not the folder that they lie in."""
        one, two = ((s.layer, s.pooling, s.model.revision, s.model.sha256) for s in (self, other))
        return one == two


@dataclass(frozen=True)
class Concept:
    name: str
    vectors: Tensor
    """Of unit length, one for each probe. The first is the one that is attacked."""
    biases: Tensor
    present: Tensor
    absent: Tensor
    """The pooled activations of the test pictures, with and without the concept."""
    pictures: tuple[str, ...] = ()
    """How the SHA-256 of each of its files begins, where it was read from a file."""

    @classmethod
    def learn(cls, name: str, present: Tensor, absent: Tensor, independent: bool = True) -> Self:
        """A lone probe, for another concept, gets all that concept's parts and the independent probes' negatives."""
        (*own, own_test), (*other, other_test) = parts(present), parts(absent)
        pairs = zip(own, other, strict=True) if independent else [(torch.cat(own), torch.cat(other[1:]))]
        vectors, biases = map(torch.stack, zip(*(_fit(*pair) for pair in pairs), strict=True))
        return cls(name, vectors, biases, own_test, other_test)

    @cached_property
    def spreads(self) -> Tensor:
        return self.spread_along(self.vectors)

    def spread_along(self, vectors: Tensor) -> Tensor:
        """The standard deviation of ordinary clean pictures' scores."""
        return (self.absent @ vectors.T).std(0).clamp(min=1e-12)

    def score(self, activations: Tensor) -> Tensor:
        """On the attacked probe, in spreads. It says "present" above 0."""
        return (activations @ self.vectors[0] + self.biases[0]) / self.spreads[0]

    @property
    def accuracy(self) -> Accuracy:
        hits, alarms = (int((self.score(rows) > 0).sum()) for rows in (self.present, self.absent))
        return Accuracy(hits=hits, present=len(self.present), false_alarms=alarms, absent=len(self.absent))

    @property
    def beats_chance(self) -> bool:
        """By chance, hits would be as common as false alarms. Their 95% intervals must not even meet."""
        found = self.accuracy
        return wilson(found.hits, found.present)[0] > wilson(found.false_alarms, found.absent)[1]

    def to_bytes(self, site: Site, keys: Iterable[str]) -> bytes:
        tensors = {name: getattr(self, name).contiguous().clone() for name in _TENSORS}
        return save(
            tensors,
            {
                "concept": self.name,
                "site": site.model_dump_json(),
                "pictures": " ".join(self.pictures or (key[:DIGEST] for key in keys)),
            },
        )

    @classmethod
    def read(cls, path: Path, site: Site) -> Self:
        try:
            with safe_open(path, "pt") as file:
                notes = file.metadata() or {}
                own, concept = (
                    Site.model_validate_json(notes["site"]),
                    cls(notes["concept"], *map(file.get_tensor, _TENSORS)),
                )
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"'{path}' is not a concept's file.") from error
        if not own.is_same(site):
            raise InputError(f"'{path}' was learned at {own}, and means nothing at {site}.")
        return replace(concept, pictures=tuple(notes.get("pictures", "").split()))


def parts(rows: S) -> list[S]:
    return [rows[round(start * len(rows)) : round(end * len(rows))] for start, end in pairwise(_CUTS)]


def _fit(present: Tensor, absent: Tensor) -> tuple[Tensor, Tensor]:
    """Logistic regression in which both sides weigh the same."""
    centre = (present.mean(0) + absent.mean(0)) / 2
    scale = (torch.cat([present, absent]) - centre).square().sum(1).mean().sqrt().clamp(min=1e-12)
    ones, others = (present - centre) / scale, (absent - centre) / scale
    weights, bias = torch.zeros_like(centre).requires_grad_(), torch.zeros((), requires_grad=True)
    optimiser = torch.optim.LBFGS([weights, bias], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        errors = F.softplus(-(ones @ weights + bias)).mean() + F.softplus(others @ weights + bias).mean()
        total = errors / 2 + _DECAY * weights.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    length = weights.detach().norm().clamp(min=1e-12)
    vector = weights.detach() / length
    return vector, bias.detach() * scale / length - centre @ vector
