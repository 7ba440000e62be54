"""Following a job while it waits and runs."""

import asyncio
import time
from collections.abc import AsyncIterator

from workbench.attacks.settings import QuerySettings
from workbench.events import Status, leisure
from workbench.runs.jobs import Job, JobQueue
from workbench.runs.wording import duration
from workbench.ui.markup import widgets

_POLL_SECONDS = 0.1
_REDRAW_SECONDS = 0.5


async def follow(queue: JobQueue, job: Job) -> AsyncIterator[str]:
    """Yield the job's progress as HTML whenever it changes, until the job is over."""
    shown, began, due = None, time.monotonic(), 0.0
    for _ in job.watch():
        if (now := time.monotonic()) >= due and (html := _progress(queue, job)) != shown:
            shown, due = html, now + _REDRAW_SECONDS * leisure(now - began)
            yield html
        await asyncio.sleep(_POLL_SECONDS)


def _progress(queue: JobQueue, job: Job) -> str:
    latest = job.latest
    if ahead := queue.ahead_of(job):
        jobs = "1 job is" if ahead == 1 else f"{ahead} jobs are"
        return str(widgets.live("Waiting for the device", f"{jobs} ahead of yours", None))
    by_query = isinstance(job.task, QuerySettings)
    if isinstance(latest, Status):
        title, detail = latest.message, job.notice
    else:
        title = f"{'Query' if latest.by_query else 'Step'} {latest.step} of {latest.steps}"
        title += f", {latest.images_done} of {latest.images} images done" * (latest.images > 1)
        title += f", {latest.stage}" * bool(latest.stage)
        early = getattr(job.task, "early_stop", False)
        detail = "Stops as soon as it succeeds" if early else ""
        if latest.seconds_left is not None:
            left = duration(max(0, round(latest.seconds_left - (time.monotonic() - job.latest_at))))
            detail = f"{detail}; at most {left} left" if early else f"About {left} left"
        if job.stopping:
            detail = "Stopping after this step"
    return str(
        widgets.live(title, detail, latest.fraction, job.history, job.validation, job.preview, by_query, job.scores)
    )
