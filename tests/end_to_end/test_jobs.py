"""The queue and its worker process, without a browser."""

import time

import pytest
from support import CAT

from workbench import InputError, open_run
from workbench.attacks.presets import resolve
from workbench.attacks.settings import ClassifierSettings
from workbench.errors import OUT_OF_MEMORY
from workbench.events import Progress
from workbench.runs import jobs
from workbench.runs.questions import Question

QUICK = {"images": CAT, "model": "resnet18", "preset": "fgsm"}


class Greedy(Question):
    def events(self):
        return [bytearray(2**60)]


def wait_until_over(job):
    deadline = time.monotonic() + 120
    while job.state != "over":
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_queue_goes_on_after_a_failure_and_skips_what_was_stopped(monkeypatch):
    queue, settings = jobs.JobQueue(), resolve(ClassifierSettings, QUICK)
    first_worker = queue.worker.process
    greedy, stopped, last = (queue.submit(jobs.Job(task)) for task in (Greedy(CAT, ""), settings, settings))
    while greedy.state == "waiting":
        time.sleep(0.01)
    assert [queue.ahead_of(job) for job in (greedy, stopped, last)] == [0, 1, 2]
    queue.stop(stopped)
    assert queue.ahead_of(last) == 1
    monkeypatch.setattr(jobs, "MAX_WAITING", 1)
    with pytest.raises(InputError, match="waiting already"):
        queue.submit(jobs.Job(settings))

    wait_until_over(last)
    queue.worker.process.kill()
    assert (greedy.error, first_worker.is_alive()) == (OUT_OF_MEMORY, False)
    assert (stopped.state, stopped.result) == ("over", None)
    assert open_run(last.result.folder).manifest.status == "finished"


def test_a_long_jobs_chart_stays_small_and_spans_the_run():
    job = jobs.Job(resolve(ClassifierSettings, QUICK))
    for step in range(10_000):
        job.note(Progress(step, 10_000, 0, 1, loss=1, success=0, fraction=0, seconds_left=None))
    steps = [step for step, _, _ in job.history]
    assert steps == list(range(0, 10_000, 64))


def test_the_oldest_of_a_jobs_many_watchers_gives_way():
    job = jobs.Job(Greedy(CAT, ""))
    first, *others = (job.watch() for _ in range(9))
    for watcher in (first, *others, *others):
        next(watcher)
    with pytest.raises(InputError, match="watched from elsewhere"):
        next(first)
