"""Success rates, with their counts and 95% intervals."""

import math
from collections.abc import Iterable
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
    rows = [
        np.sum([(t.success and not t.already, not t.already, t.success, 1) for t in trials], axis=0, dtype=int)
        for trials in map(list, by_image)
        if trials
    ]
    table = np.array(rows, dtype=int).reshape(-1, 4)
    successes, count, successes_of_all, count_of_all = table.sum(0).tolist()
    rate = low = high = None
    if count:
        rate, (low, high) = successes / count, wilson(successes, count)
        if table[:, 1].max() > 1:
            resampled = _resample(table[table[:, 1] > 0, :2])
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


def wilson(successes: int, count: int) -> tuple[float, float]:
    centre = (successes + _Z**2 / 2) / (count + _Z**2)
    spread = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4) / (count + _Z**2)
    return (centre - spread if successes else 0.0), (centre + spread if successes < count else 1.0)


def _resample(images: np.ndarray) -> list[float]:
    """Bootstrap rows of (successes, count). Drawing how often each distinct row occurs keeps this small."""
    distinct, times = np.unique(images, axis=0, return_counts=True)
    totals = np.random.default_rng(0).multinomial(len(images), times / len(images), _RESAMPLES) @ distinct
    return [float(bound) for bound in np.quantile(totals[:, 0] / totals[:, 1], (0.025, 0.975))]
