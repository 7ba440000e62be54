"""Work on pictures between a model's passes, while the other cores would stand idle."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import psutil

T = TypeVar("T")
R = TypeVar("R")
_THREADS = min(8, psutil.cpu_count(logical=False) or 1)


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Like `map`, for Pillow and NumPy. Not for torch, which would start a team of its own in each thread."""
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(function, items))
