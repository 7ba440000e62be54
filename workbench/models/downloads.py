"""A blocking download as a stream of progress events, which ends the download when it is closed."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from tqdm import tqdm

from workbench.events import Status


def watched(message: str, fetch: Callable[[type], Path]) -> Generator[Status, None, Path]:
    """Run `fetch` in a thread, giving it the progress bar class to report to."""
    bars: list[tqdm[Any]] = []
    abandoned = threading.Event()

    class Unseen(tqdm):  # type: ignore[type-arg]
        """A progress bar that counts and draws nothing."""

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs["disable"] = True
            super().__init__(*args, **kwargs)
            if kwargs.get("unit") == "B":
                bars.append(self)

        def update(self, n: float | None = 1) -> None:
            if abandoned.is_set():
                raise CancelledError
            self.n += n or 0

    yield Status(message)
    thread = ThreadPoolExecutor(1)
    result = thread.submit(fetch, Unseen)
    thread.shutdown(wait=False)
    try:
        while wait([result], timeout=0.5).not_done:
            done, total = max(((bar.n, bar.total or 0) for bar in bars), default=(0, 0))
            if total > 10**6:
                yield Status(f"{message}: {done / 1e6:.0f} of {total / 1e6:.0f} MB", done / total)
            else:
                yield Status(message)
    finally:
        abandoned.set()
    return result.result()
