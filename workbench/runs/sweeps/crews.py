"""Cells run side by side: on a worker for each card of this machine, or on a cluster."""

import multiprocessing
import queue
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Protocol

import torch

from workbench import paths
from workbench.attacks.settings import Settings
from workbench.errors import InputError, explain
from workbench.events import Status
from workbench.runs.worker import TaskFailed, Worker

_POLL_SECONDS = 0.5


class Crew(Protocol):
    size: int
    """How many runs to hand over at once."""

    def perform(self, settings: Settings) -> None:
        """Fill `settings.out`, and return when that is over. Many threads call this."""

    def stop(self) -> None: ...

    def close(self) -> None: ...


def cards() -> list[str]:
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


class Cards:
    def __init__(self, devices: Sequence[str]) -> None:
        multiprocessing.current_process().daemon = False  # The page's worker could else have none of its own.
        self.size, self._workers = len(devices), [Worker() for _ in devices]
        self._devices, self._idle = devices, queue.SimpleQueue[int]()
        for place in range(self.size):
            self._idle.put(place)

    def perform(self, settings: Settings) -> None:
        place = self._idle.get()
        try:
            for _ in self._workers[place].perform(
                settings.model_copy(update={"device": self._devices[place]}), False, paths.runs_folder()
            ):
                pass
        except TaskFailed as failure:
            raise InputError(str(failure)) from None
        finally:
            self._idle.put(place)

    def stop(self) -> None:
        for worker in self._workers:
            worker.stop()

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()


def side_by_side(
    crew: Crew, runs: Sequence[tuple[str, Settings]], stop: Callable[[], bool], failures: dict[str, str]
) -> Generator[Status, None, None]:
    """Make the runs, each of which has a title, and note in `failures` why any did not work."""
    threads = ThreadPoolExecutor(crew.size)
    pending: dict[Future[None], str] = {threads.submit(crew.perform, settings): title for title, settings in runs}
    try:
        while pending:
            if stop():
                pending = {future: title for future, title in pending.items() if not future.cancel()}
                crew.stop()
            done = len(runs) - len(pending)
            yield Status(f"{done} of {len(runs)} runs have ended", done / len(runs))
            for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                title = pending.pop(future)
                if (error := future.exception()) and not stop():
                    failures[title] = explain(error)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
