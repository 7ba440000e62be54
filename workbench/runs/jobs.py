"""Jobs wait their turn for the device, and outlive the browser tab that started them."""

import secrets
import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Iterator
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from workbench import paths
from workbench.errors import InputError, explain
from workbench.events import Answered, Event, Finished, Listed, Notice, Preview, Progress, Started, Status
from workbench.runs.worker import Performer, Task, TaskFailed, Worker

MAX_WAITING = 100
_GRACE_SECONDS = 60
_MOST_WATCHERS = 8
_REMEMBERED = 500
_CHART_POINTS = 300


@dataclass(eq=False)
class Job:
    """All that is known about a task so far."""

    task: Task
    asked: Task | None = None
    """As the form had it."""
    owner: str = ""
    home: Path = field(default_factory=paths.runs_folder)
    seconds: float | None = None
    """After so long it is stopped, and killed if that does not end it."""
    origin: str = ""
    context: Context | None = field(default_factory=copy_context)
    """The request's, by which ZeroGPU knows whose quota to spend."""
    overdue: bool = False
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
    _watched: int = 0

    def watch(self) -> Iterator[None]:
        """Yield until the job is over. Each watcher holds a place on the server, so the oldest give way."""
        place = self._watched = self._watched + 1
        while self.state != "over":
            if self._watched - place >= _MOST_WATCHERS:
                raise InputError("This job is now being watched from elsewhere.")
            yield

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
    """Owners take turns, so one with many jobs keeps no other waiting."""

    def __init__(self, worker: Performer | None = None) -> None:
        self.worker = worker or Worker()
        self._jobs: OrderedDict[str, Job] = OrderedDict()
        self._line: OrderedDict[str, list[Job]] = OrderedDict()
        """Each owner's waiting jobs. The next turn is the first owner's."""
        self._changed = threading.Condition()
        threading.Thread(target=self._dispatch, daemon=True).start()

    def submit(self, job: Job) -> Job:
        with self._changed:
            if len(self._waiting()) >= MAX_WAITING:
                raise InputError(f"{MAX_WAITING} jobs are waiting already; try again when some have finished.")
            self._jobs[job.id] = job
            self._line.setdefault(job.owner, []).append(job)
            for old in [old for old in self._jobs.values() if old.state == "over"][:-_REMEMBERED]:
                del self._jobs[old.id]
            self._changed.notify()
        return job

    def _waiting(self) -> list[Job]:
        return [job for turn in zip_longest(*self._line.values()) for job in turn if job]

    def get(self, job_id: object) -> Job | None:
        return self._jobs.get(job_id) if isinstance(job_id, str) else None

    def unfinished(self) -> list[Job]:
        with self._changed:
            return [job for job in self._jobs.values() if job.state != "over"]

    def ahead_of(self, job: Job) -> int:
        with self._changed:
            if job.state != "waiting":
                return 0
            running = any(other.state == "running" for other in self._jobs.values())
            return running + self._waiting().index(job)

    def stop(self, job: Job) -> None:
        with self._changed:
            job.stopping = True
            if job.state == "running":
                self.worker.stop()
            elif job.state == "waiting":
                self._line[job.owner].remove(job)
                job.state, job.context = "over", None

    def _cut_off(self, job: Job) -> None:
        with self._changed:
            if job.state == "running" and job.overdue:
                self.worker.kill()
            elif job.state == "running":
                job.overdue = True
                self.stop(job)

    def _dispatch(self) -> None:
        while True:
            with self._changed:
                job = self._changed.wait_for(self._waiting)[0]
                self._line[job.owner].remove(job)
                job.state = "running"
                events = self.worker.perform(job.task, True, job.home)
            delays = (job.seconds, job.seconds + _GRACE_SECONDS) if job.seconds else ()
            timers = [threading.Timer(delay, self._cut_off, [job]) for delay in delays]
            for timer in timers:
                timer.daemon = True
                timer.start()
            (job.context or Context()).run(_follow, job, events)
            for timer in timers:
                timer.cancel()
            with self._changed:
                job.state, job.context, job.preview = "over", None, None
                self._line.move_to_end(job.owner)
                self._line = OrderedDict((owner, jobs) for owner, jobs in self._line.items() if jobs)


def _follow(job: Job, events: Iterator[Event]) -> None:
    try:
        for event in events:
            job.note(event)
    except TaskFailed as failure:
        job.error = str(failure)
    except Exception as error:  # The queue must outlive any job.
        traceback.print_exc()
        job.error = explain(error)
    if job.overdue:
        job.notice = f"This server gives a job {job.seconds:g} seconds, so it was stopped. The Runs tab can resume it."
        job.error = job.error and job.notice
