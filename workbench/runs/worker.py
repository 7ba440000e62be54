"""The process that owns the device and the loaded models, so that its crash is not the page's."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

import psutil

from workbench.attacks.settings import Settings
from workbench.collecting import uncollected
from workbench.errors import OUT_OF_MEMORY, InputError, explain
from workbench.events import Event
from workbench.runs.questions import Layers, Question

Task = Settings | Question | Layers


class TaskFailed(Exception):
    """Carries the sentence to show."""


class _DeviceInDoubt(TaskFailed):
    """A failure that was not the input's fault. After one, CUDA may refuse all further work."""


class Performer(Protocol):
    def perform(self, task: Task, previews: bool, home: Path) -> Iterator[Event]:
        """Hand over a task, whose run goes to `home`. A `stop` after this call applies to it."""

    def stop(self) -> None: ...

    def kill(self) -> None: ...


class Worker:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        # No lock, which a killed process would never give back.
        self._stop = context.RawValue("b", False)
        self._pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, self._stop), daemon=True)
        self.process.start()
        far_end.close()

    def perform(self, task: Task, previews: bool, home: Path) -> Iterator[Event]:
        if not self.process.is_alive():
            self._start()
        self._stop.value = False
        with suppress(OSError):  # A dead worker shows when its answer is read.
            self._pipe.send((task, previews, home))
        return self._events()

    def _events(self) -> Iterator[Event]:
        try:
            while (message := self._pipe.recv()) is not None:
                if isinstance(message, _DeviceInDoubt):
                    self.process.kill()
                    self.process.join()
                if isinstance(message, TaskFailed):
                    raise message
                yield message
        except (EOFError, OSError):
            self.process.join()
            if self.process.exitcode == -9:
                raise TaskFailed(f"The system ended the job, most likely for its size. {OUT_OF_MEMORY}") from None
            raise TaskFailed(f"The job crashed (exit status {self.process.exitcode}); run it again.") from None

    def stop(self) -> None:
        self._stop.value = True

    def kill(self) -> None:
        self.process.kill()


@uncollected()
def warm_up() -> None:
    """Import what any job will need."""
    for name in ("workbench.runs.tasks", "timm", "transformers.modeling_utils"):
        import_module(name)


def events_of_task(task: Task, stop: Callable[[], bool], previews: bool) -> Iterator[Event]:
    from workbench.runs.tasks import events_of

    return task.events() if isinstance(task, Question | Layers) else events_of(task, stop=stop, previews=previews)


def _serve(pipe: Connection, stop: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(psutil.Error):  # The page and the webcam come first.
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 5))
    warm_up()  # While the user is still choosing.

    with suppress(EOFError, BrokenPipeError, ConnectionResetError):  # The page has gone.
        while True:
            (task, previews, home), ending = pipe.recv(), None
            os.environ["WORKBENCH_RUNS"] = str(home)
            try:
                for event in events_of_task(task, lambda: bool(stop.value), previews):
                    pipe.send(event)
            except (InputError, BrokenPipeError) as error:
                ending = TaskFailed(explain(error))
            except Exception as error:
                traceback.print_exc()
                ending = _DeviceInDoubt(explain(error))
            pipe.send(ending)
