"""Work on pictures between a model's passes, while the other cores would stand idle."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import psutil

R = TypeVar("R")
_THREADS = min(8, psutil.cpu_count(logical=False) or 1)


def in_threads(function: Callable[..., R], *arguments: Iterable[Any]) -> list[R]:
    """Like `map`, for Pillow and NumPy. Not for torch, which would start a team of its own in each thread."""
    calls = list(zip(*arguments, strict=True))
    if len(calls) < 2:
        return [function(*call) for call in calls]
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda call: function(*call), calls))
