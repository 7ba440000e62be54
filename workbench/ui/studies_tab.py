"""The Studies tab: a grid of attacks, with its table and plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from workbench.attacks.settings import SweepSettings
from workbench.runs.jobs import Job
from workbench.runs.sweeps.plan import read_study, study_names
from workbench.runs.sweeps.results import Sweep
from workbench.ui.files import served, zipped
from workbench.ui.form import Form, model_box
from workbench.ui.outcome import downloads
from workbench.ui.panel import JobPanel, Updates
from workbench.ui.picture import add_folder


class StudiesTab(JobPanel):
    settings = SweepSettings
    label = "Studies"
    welcome = (
        "The paper's experiments, one click each",
        "Run a grid of cross-prompt attacks and get its table and plot, beside the published figures. "
        "At the paper's 2,000 steps a study needs a GPU; on a laptop, give fewer steps.",
        (
            ("Estimate", "Two steps are timed first, and the page says how long the whole will take."),
            ("Run", "Stop whenever you like. The same study goes on from where it was."),
            ("Compare", "Each rate comes with its interval, overall and by task."),
        ),
    )

    def lay_out_form(self, form: Form) -> None:
        with gr.Group():
            self._study = form.add("study", gr.Dropdown(study_names(), value="methods", label="Study"))
            model = model_box("vlm", "smolvlm-single", several=True, info="Leave it empty for the paper's.")
            form.add(
                "model", model, lambda names: ",".join(names or ()) or None, lambda names: names and names.split(",")
            )
            with gr.Row():
                form.text("steps", "Steps", placeholder="The paper's")
                form.text("eps", "Budget (eps)", placeholder="The paper's")
        self._about = gr.Markdown(_description("methods"))
        add_folder(form, "images", "Pictures (else the bundled photos)")
        form.add_field("estimate")
        form.finish()

    def wire(self, page: gr.Blocks, job_id: gr.BrowserState) -> None:
        super().wire(page, job_id)
        self._study.change(_description, self._study, self._about)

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


def _description(name: str) -> str:
    return read_study(name)[1].description
