"""What every panel with a job does: take a form, queue the job, follow it, and show what came of it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import gradio as gr

from workbench.attacks.presets import resolve
from workbench.attacks.settings import Settings
from workbench.errors import InputError
from workbench.events import Finished
from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.report import digest
from workbench.runs.sweeps.results import Sweep
from workbench.ui.desk import Desk
from workbench.ui.files import served, zipped
from workbench.ui.form import Form
from workbench.ui.live import follow
from workbench.ui.markup import widgets
from workbench.ui.outcome import Outcome, downloads

Updates = dict[Any, Any]


class JobPanel(ABC):
    settings: ClassVar[type[Settings]]
    label: ClassVar[str]
    welcome: ClassVar[tuple[str, str, Sequence[tuple[str, str]]]]
    """A title, two sentences, and the stages of the work."""

    examples: ClassVar[dict[str, dict[str, Any]]]
    """For each button, the settings that it fills in and runs."""

    def __init__(self, desk: Desk) -> None:
        self.desk, kind = desk, self.settings.kind
        with gr.Tab(self.label, id=kind, elem_id=f"{kind}-tab") as self.tab, gr.Row():
            with gr.Column(scale=3, min_width=320, elem_classes="wb-form"):
                self.form = Form(self.settings, desk)
                self.lay_out_form(self.form)
            with gr.Column(scale=7, min_width=320):
                self.notice = gr.HTML(visible=False)
                self._live = gr.HTML(widgets.welcome(*self.welcome))
                with gr.Row(elem_classes="wb-examples-row") as self._tries:
                    self._examples = {
                        gr.Button(f"Try: {name}", size="sm", scale=0): given
                        for name, given in self.examples.items()
                        if desk.allows(self.settings, given)
                    }
                self.outcome = Outcome(self.lay_out)

    @abstractmethod
    def lay_out_form(self, form: Form) -> None: ...

    @abstractmethod
    def lay_out(self) -> Sequence[Any]:
        """Add the parts of the outcome that are this panel's own, and return those that `present` fills."""

    @abstractmethod
    def present(self, job: Job, folder: Path) -> Updates: ...

    def wire(self, page: gr.Blocks, job_id: gr.BrowserState) -> None:
        form, self._job_id = self.form, job_id
        form.wire(self.notice)
        watched = [self.notice, self._live, self._tries, form.run, form.stop, *self.outcome.components]
        tries = gr.State(0)
        self.ran = gr.on([form.run.click, tries.change], self._run, [job_id, *form.components], [job_id, *watched])
        form.stop.click(lambda job: self.desk.stop(job) and None, job_id)

        def fill(count: int, event: gr.EventData) -> Updates:
            return form.show(self.example(self._examples[event.target])) | {tries: count + 1}  # type: ignore[index]

        if self._examples:
            gr.on([button.click for button in self._examples], fill, tries, [tries, *form.shown])
        # An event costs the browser time for each of its outputs, so these fire only if there is a job to return to.
        found = gr.State("")
        page.load(lambda job: job if self.desk.get(job) else gr.skip(), job_id, found)
        found.change(self._refill, found, form.shown)
        self.reattached = found.change(self._reattach, found, watched)

    def example(self, given: dict[str, Any]) -> Settings:
        return resolve(self.settings, given)

    async def _run(self, latest: str, *values: Any) -> AsyncIterator[Updates]:
        try:
            job = await asyncio.to_thread(lambda: self.desk.submit(self._going_on(latest, self.form.read(values))))
        except InputError as error:
            yield {self.notice: gr.HTML(widgets.message(error, error=True), visible=True)}
            return
        yield {self._job_id: job.id}
        async for updates in self._watch(job):
            yield updates

    def _going_on(self, job_id: str, settings: Settings) -> Settings:
        """The same job again after a crash takes up the folder that the crash left."""
        if not (latest := self.desk.get(job_id)) or not latest.error or not latest.folder:
            return settings
        again = settings.model_copy(update={"out": latest.folder})
        return again if latest.asked in (settings, again) else settings

    def finished(self, job_id: str) -> Run | None:
        job = self.desk.get(job_id)
        return Run.open(job.result.folder) if job and isinstance(job.result, Finished) else None

    def _refill(self, job_id: str) -> Any:
        job = self.desk.get(job_id)
        return self.form.show(job.asked) if job and isinstance(job.asked, self.settings) else gr.skip()

    async def _reattach(self, job_id: str) -> AsyncIterator[Any]:
        yield gr.skip()
        if job := self.desk.get(job_id):
            async for updates in self._watch(job):
                yield updates

    async def _watch(self, job: Job) -> AsyncIterator[Updates]:
        cleared = {self.notice: gr.HTML(visible=False), self.outcome.column: gr.Column(visible=False)}
        cleared[self._tries] = gr.Row(visible=False)
        first = cleared | self._buttons(running=True)
        async for html in follow(self.desk.queue, job):
            yield first | {self._live: gr.update(value=html, visible=True) if first else html}
            first = {}
        yield cleared | self._buttons(running=False) | await asyncio.to_thread(self._ending, job)

    def _buttons(self, running: bool) -> Updates:
        return {self.form.run: gr.Button(interactive=not running), self.form.stop: gr.Button(interactive=running)}

    def _only_notice(self, html: str) -> Updates:
        return {self.notice: gr.HTML(html, visible=True), self._live: gr.HTML(visible=False)}

    def _ending(self, job: Job) -> Updates:
        try:
            if job.error:
                raise InputError(job.error)
            if not isinstance(job.result, Finished):
                return self._only_notice(widgets.message(job.notice or "Stopped before the attack began."))
            shown = self.present(job, job.result.folder)
        except InputError as error:
            return self._only_notice(widgets.message(error, error=True))
        except FileNotFoundError:
            return self._only_notice(widgets.message("That run has been deleted, or has expired."))
        return (
            self._only_notice(widgets.message(job.notice)) if job.overdue else {self._live: gr.HTML(visible=False)}
        ) | shown


class RunPanel(JobPanel):
    """A panel whose job leaves one run."""

    @abstractmethod
    def show(self, job: Job, run: Run) -> Updates: ...

    def present(self, job: Job, folder: Path) -> Updates:
        run = Run.open(folder)
        return self.outcome.show(job, digest(run)) | self.show(job, run)


class SweepPanel(JobPanel):
    """A panel whose job leaves many runs and one table."""

    def lay_out(self) -> Sequence[Any]:
        self._body = gr.HTML()
        self._files = downloads("Table (CSV)", "Report (HTML)")
        return [self._body, *self._files]

    def present(self, job: Job, folder: Path) -> Updates:
        sweep = Sweep.open(folder)
        files = (
            served(folder / "results.csv", "results.csv"),
            served(folder / "report.html", "report.html"),
            zipped(folder),
        )
        shown: Updates = {self._body: sweep.body(), **dict(zip(self._files, files, strict=True))}
        return self.outcome.show(job, sweep.digest()) | shown
