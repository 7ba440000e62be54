"""Where every handler goes for jobs and runs. On a hosted server, it shows each visitor only their own."""

import shutil
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.context import LocalContext

from workbench import paths
from workbench.attacks.presets import resolve
from workbench.attacks.settings import Settings
from workbench.attacks.settings.serving import ServeSettings
from workbench.errors import InputError
from workbench.hosting.admission import Admission
from workbench.hosting.janitor import Janitor, measure
from workbench.hosting.limits import Limits
from workbench.models import catalogue
from workbench.runs.camera.messages import Lens
from workbench.runs.camera.streams import Streams
from workbench.runs.history import UPLOADS
from workbench.runs.jobs import Job, JobQueue
from workbench.runs.worker import Task
from workbench.tables import listed
from workbench.ui.files import OWN, cache, is_upload, link, made_once, origin, place_for, visitor
from workbench.ui.guard import NEEDS_A_COOKIE, Ledger


class Desk:
    def __init__(self, queue: JobQueue, serving: ServeSettings) -> None:
        self.queue, self.gallery = queue, serving.gallery
        self.limits = Limits.read(serving.limits) if serving.is_hosted else None
        self.admission: Admission | None = None
        self._visitors = paths.runs_folder() / "visitors"
        if self.limits:
            models = listed(serving.models) if serving.models else [*catalogue.CLASSIFIERS, *catalogue.VLMS]
            self.admission = Admission(self.limits, models, lambda path: self._ledger.owns(visitor(), path))

    def open_to_strangers(self) -> Ledger:
        """Once the page is built: what the cache holds by then is the page's own, and stays."""
        assert self.limits
        self._ledger = Ledger(Janitor(self.limits, self._perishable, self.needed))
        self._ledger.janitor.start()
        return self._ledger

    def _perishable(self) -> Iterator[Path]:
        kept = {file.parent for file in self._ledger.of_the_page}
        yield from set(cache().glob("*")) - kept - {cache() / OWN}
        yield from {file for folder in kept for file in folder.glob("*")} - self._ledger.of_the_page
        yield from cache().glob(f"{OWN}/*/*")
        yield from self._visitors.glob("*/[!.]*")
        yield from self._visitors.glob(f"*/{UPLOADS}/*")
        yield from paths.cache_folder("activations").glob("*")

    def needed(self) -> Iterator[Path]:
        for job in self.queue.unfinished():
            yield from (Path(value) for value in vars(job.task).values() if isinstance(value, str | Path))

    @property
    def home(self) -> Path:
        return self._visitors / visitor() if self.limits else paths.runs_folder()

    def offer(self, box: gr.Dropdown) -> None:
        """Leave in a box of models only those that a visitor may choose."""
        if not self.admission:
            return
        models, known = self.admission.models, catalogue.CLASSIFIERS | catalogue.VLMS
        box.choices = [(label, name) for label, name in box.choices if name in models]
        box.choices += [(name, name) for name in models if name not in known]
        first = [name for _, name in box.choices[:1]]
        chosen = [name for name in (box.value if box.multiselect else [box.value]) if name in models] or first
        box.value = chosen if box.multiselect else next(iter(chosen), None)

    def read(self, kind: type[Settings], given: Mapping[str, Any]) -> Settings:
        """The one way from what a browser or a client sent to settings."""
        if self.admission:
            self.admission.screen(kind, given)
        settings = resolve(kind, given)
        if self.admission:
            self.admission.admit(settings)
        return settings

    def allows(self, kind: type[Settings], given: Mapping[str, Any]) -> bool:
        """Whether an example uses only models that are offered."""
        if not self.admission:
            return True
        values = {name: field.default for name, field in kind.model_fields.items() if name not in kind.unused}
        try:
            self.admission.screen_models(values | dict(given))
        except InputError:
            return False
        return True

    def check_cookie(self) -> None:
        if self.limits and not getattr(getattr(LocalContext.request.get(None), "state", None), "keeps_cookies", False):
            raise InputError(NEEDS_A_COOKIE)

    def open_stream(self, streams: Streams, lens: Lens) -> dict[str, Any]:
        if self.admission:
            self.check_cookie()
            self.admission.check_models(lens.model)
        return streams.open(lens, visitor())

    def submit(self, task: Task) -> Job:
        if limits := self.limits:
            self.check_cookie()
            if sum(job.origin == origin() for job in self.queue.unfinished()) >= limits.jobs_an_address:
                raise InputError(f"{limits.jobs_an_address} jobs from your address are waiting; try again later.")
            if sum(job.owner == visitor() for job in self.queue.unfinished()) >= limits.jobs:
                raise InputError(f"You have {limits.jobs} jobs waiting or running, the most that this server takes.")
            if measure(self.home)[1] > limits.visitor_megabytes * 2**20:
                raise InputError(f"Your runs take over {limits.visitor_megabytes} MB; delete some in the Runs tab.")
        kept = self._with_kept_uploads(task) if isinstance(task, Settings) else task
        return self.queue.submit(Job(kept, task, visitor(), self.home, limits.seconds if limits else None, origin()))

    def _with_kept_uploads(self, settings: Settings) -> Settings:
        """Gradio's cache ends with the server, and a run may be resumed or repeated long after."""
        kept: dict[str, object] = {}
        for name, source in settings.places().items():
            if is_upload(source):
                if not source.exists():
                    raise InputError(f"The upload '{source.name}' has expired; upload it again.")
                copy = partial(shutil.copytree, copy_function=link) if source.is_dir() else link
                place = made_once(place_for(self.home / UPLOADS, source.name, source), partial(copy, source))
                kept[name] = place if isinstance(getattr(settings, name), Path) else str(place)
        return settings.model_copy(update=kept)

    def get(self, job_id: object) -> Job | None:
        job = self.queue.get(job_id)
        return job if job and job.owner == visitor() else None

    def stop(self, job_id: object) -> bool:
        if job := self.get(job_id):
            self.queue.stop(job)
        return job is not None
