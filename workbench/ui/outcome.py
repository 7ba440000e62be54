"""A finished run on the page: the parts that every kind of attack shows."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from workbench import paths
from workbench.attacks.settings import Settings
from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.report import Exhibit, parts
from workbench.runs.reproduce import command_line, snippet
from workbench.ui.markup import widgets
from workbench.ui.picture import scratch_file


class Outcome:
    def __init__(self, lay_out_own: Callable[[], None]) -> None:
        with gr.Column(visible=False) as self.column:
            self._verdict = gr.HTML()
            with gr.Row():
                # Paths, not pictures: Gradio would send a picture as lossy WebP.
                self._slider = gr.ImageSlider(
                    label="Clean | adversarial", type="filepath", interactive=False, buttons=["fullscreen"], height=340
                )
                with gr.Column():
                    self._measures = gr.HTML()
                    self.scores = gr.HTML()
                    with gr.Row():
                        self._png = gr.DownloadButton("Adversarial PNG", variant="primary", size="md", min_width=150)
                        self._zip = gr.DownloadButton("Whole run (zip)", size="md", min_width=150)
            lay_out_own()
            gr.HTML(widgets.heading("The perturbation"))
            self._figures = gr.HTML()
            gr.HTML(widgets.heading("How it converged"))
            self._charts = gr.HTML()
            gr.HTML(widgets.heading("Check it yourself"))
            self._snippet, self._command = gr.HTML(), gr.HTML()

    @property
    def components(self) -> list[Any]:
        return list(vars(self).values())

    def show(self, job: Job, run: Run, exhibit: Exhibit) -> dict[Component | gr.Column, Any]:
        assert isinstance(job.task, Settings)
        stem = exhibit.record.stem
        clean = shutil.copyfile(run.clean(stem), scratch_file(f"{stem}-clean.png"))
        adversarial = shutil.copyfile(run.adversarial(stem), scratch_file(f"{stem}-adversarial.png"))
        return {
            self.column: gr.Column(visible=True),
            self._verdict: parts.verdict(run.manifest, [exhibit.record]),
            self._slider: (clean, adversarial),
            self._measures: parts.measures(run.summary),
            self._png: adversarial,
            self._zip: shutil.make_archive(str(scratch_file(run.folder.name)), "zip", run.folder),
            self._figures: parts.figures(exhibit.perturbation),
            self._charts: widgets.charts(job.history),
            self._snippet: parts.code("With the stock model", snippet(run.manifest, exhibit.verdict, adversarial.name)),
            self._command: parts.code("The same run in a terminal", command_line(_as_the_user_has_it(job.task))),
        }


def _as_the_user_has_it(settings: Settings) -> Settings:
    """Name uploads by their file names: the server's copies mean nothing in a terminal."""
    uploads = {
        name: Path(value.name)
        for name, value in settings
        if isinstance(value, Path) and value.parent not in (paths.PHOTOS, paths.PROMPTS)
    }
    return settings.model_copy(update=uploads)
