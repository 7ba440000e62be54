"""Success rates, with their counts and 95% intervals."""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from pydantic import BaseModel

_Z = 1.959964
_RESAMPLES = 2000


class Outcome(Protocol):
    @property
    def success(self) -> bool: ...

    @property
    def already(self) -> bool: ...


class Rate(BaseModel):
    successes: int
    count: int
    """Trials that were not successes already."""
    rate: float | None
    low: float | None
    high: float | None
    successes_of_all: int
    count_of_all: int
    """The papers' rate is `successes_of_all / count_of_all`."""


def success_rate(by_image: Iterable[Iterable[Outcome]]) -> Rate:
    """Pool the trials of many images.

    Trials on one image are correlated, so the interval comes from resampling images. That alone
    collapses to a point for one image, or for images that all agree, so it is never narrower than
    Wilson's interval over the trials.
    """
    table = np.array([_counts(trials) for trials in by_image], dtype=int).reshape(-1, 4)
    successes, count, successes_of_all, count_of_all = table.sum(0).tolist()
    rate = low = high = None
    if count:
        rate, (low, high) = successes / count, wilson(successes, count)
        if table[:, 1].max() > 1:
            totals = _resampled_totals(table[table[:, 1] > 0, :2])
            resampled = np.quantile(totals[:, 0] / totals[:, 1], (0.025, 0.975)).tolist()
            low, high = min(low, resampled[0]), max(high, resampled[1])
    return Rate(
        successes=successes,
        count=count,
        rate=rate,
        low=low,
        high=high,
        successes_of_all=successes_of_all,
        count_of_all=count_of_all,
    )


def proportion(successes: int, count: int) -> Rate:
    """Of independent pictures."""
    low, high = wilson(successes, count)
    counts = {"successes": successes, "count": count, "successes_of_all": successes, "count_of_all": count}
    return Rate(**counts, rate=successes / count, low=low, high=high)


class Gain(BaseModel):
    """How much higher one success rate is than another, with a 95% interval."""

    points: float
    low: float
    high: float


def paired_gain(without: Sequence[Iterable[Outcome]], with_it: Sequence[Iterable[Outcome]]) -> Gain | None:
    """Both have the trials of the same images in the same order, which are resampled together."""
    rows = [[count for trials in pair for count in _counts(trials)[:2]] for pair in zip(without, with_it, strict=True)]
    table = np.array(rows, dtype=int).reshape(-1, 4)
    table = table[table[:, 1] * table[:, 3] > 0]
    if not len(table):
        return None
    totals = np.vstack([table.sum(0), _resampled_totals(table)])
    gains = totals[:, 2] / totals[:, 3] - totals[:, 0] / totals[:, 1]
    low, high = np.quantile(gains[1:], (0.025, 0.975))
    # Images that all agree would give a point. The trials could still hide as much as Wilson allows for none.
    unseen = wilson(0, int(totals[0, 1]))[1]
    return Gain(points=gains[0], low=max(-1, min(low, gains[0] - unseen)), high=min(1, max(high, gains[0] + unseen)))


def wilson(successes: int, count: int) -> tuple[float, float]:
    centre = (successes + _Z**2 / 2) / (count + _Z**2)
    spread = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4) / (count + _Z**2)
    return (centre - spread if successes else 0.0), (centre + spread if successes < count else 1.0)


def _counts(trials: Iterable[Outcome]) -> list[int]:
    """Successes and trials that count, and successes and trials in all."""
    rows = [(t.success and not t.already, not t.already, t.success, True) for t in trials]
    return [sum(row[column] for row in rows) for column in range(4)]


def _resampled_totals(images: np.ndarray) -> np.ndarray:
    """Bootstrap the sums of the rows. Drawing how often each distinct row occurs keeps this small."""
    distinct, times = np.unique(images, axis=0, return_counts=True)
    return np.asarray(np.random.default_rng(0).multinomial(len(images), times / len(images), _RESAMPLES) @ distinct)
