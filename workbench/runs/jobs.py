"""Jobs wait their turn for the device, and outlive the browser tab that started them."""

import secrets
import threading
import time
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from workbench.errors import InputError
from workbench.events import Answered, Event, Finished, Listed, Notice, Preview, Progress, Started, Status
from workbench.runs.worker import Task, TaskFailed, Worker

MAX_WAITING = 50
_REMEMBERED = 200
_CHART_POINTS = 300


@dataclass
class Job:
    """All that is known about a task so far. Whoever holds the id can watch it or stop it."""

    task: Task
    id: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    state: Literal["waiting", "running", "over"] = "waiting"
    stopping: bool = False
    latest: Status | Progress = field(default_factory=lambda: Status("Starting"))
    latest_at: float = 0
    preview: Preview | None = None
    history: list[tuple[int, float, float]] = field(default_factory=list)
    """Step, loss and success, thinned out as the run grows."""
    validation: list[tuple[int, float, float]] = field(default_factory=list)
    scores: list[tuple[float, ...]] = field(default_factory=list)
    """The step and a concept's scores, as often as the history."""
    result: Finished | Answered | Listed | None = None
    folder: Path | None = None
    notice: str = ""
    error: str | None = None
    _stride: int = 1

    def note(self, event: Event) -> None:
        if isinstance(event, Finished | Answered | Listed):
            self.result = event
            return
        if isinstance(event, Started):
            self.folder = event.folder
            return
        if isinstance(event, Notice):
            self.notice = event.message
            return
        self.latest, self.latest_at = event, time.monotonic()
        if isinstance(event, Progress):
            self.preview = event.preview or self.preview
            if self.history and event.step < self.history[-1][0]:  # The next batch, or the next run.
                self.history, self.validation, self.scores, self._stride = [], [], [], 1
            due = event.step % self._stride == 0 or event.validation
            if event.loss is not None and event.success is not None and due:
                self.history.append((event.step, event.loss, event.success))
                self.scores += [(event.step, *event.scores)] * bool(event.scores)
            if event.validation:
                earlier = self.validation[:: 1 + len(self.validation) // _CHART_POINTS]
                self.validation = [*earlier, (event.step, *event.validation)]
            if len(self.history) > _CHART_POINTS:
                self.history, self.scores, self._stride = self.history[::2], self.scores[::2], 2 * self._stride


class JobQueue:
    def __init__(self) -> None:
        self.worker = Worker()
        self._jobs: OrderedDict[str, Job] = OrderedDict()
        self._waiting: deque[Job] = deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._dispatch, daemon=True).start()

    def submit(self, task: Task) -> Job:
        job = Job(task)
        with self._changed:
            if len(self._waiting) >= MAX_WAITING:
                raise InputError(f"{MAX_WAITING} jobs are waiting already; try again when some have finished.")
            self._jobs[job.id] = job
            self._waiting.append(job)
            for old in [old for old in self._jobs.values() if old.state == "over"][:-_REMEMBERED]:
                del self._jobs[old.id]
            self._changed.notify()
        return job

    def get(self, job_id: object) -> Job | None:
        return self._jobs.get(job_id) if isinstance(job_id, str) else None

    def ahead_of(self, job: Job) -> int:
        with self._changed:
            if job.state != "waiting":
                return 0
            running = any(other.state == "running" for other in self._jobs.values())
            return running + [other.id for other in self._waiting].index(job.id)

    def stop(self, job: Job) -> None:
        with self._changed:
            job.stopping = True
            if job.state == "running":
                self.worker.stop()
            elif job.state == "waiting":
                self._waiting.remove(job)
                job.state = "over"

    def _dispatch(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                job = self._waiting.popleft()
                job.state = "running"
                if not self.worker.process.is_alive():
                    self.worker = Worker()
                events = self.worker.perform(job.task)
            try:
                for event in events:
                    job.note(event)
            except TaskFailed as failure:
                job.error = str(failure)
            job.state = "over"
