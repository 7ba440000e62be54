"""The Audit tab: a model and its pictures in, and a report that can be defended out."""

from collections.abc import Sequence
from typing import Any, ClassVar

import gradio as gr

from workbench.attacks.settings import AuditSettings
from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.report import body
from workbench.ui.files import served, zipped
from workbench.ui.form import Form
from workbench.ui.outcome import downloads
from workbench.ui.panel import RunPanel, Updates
from workbench.ui.picture import add_dataset, with_dataset


class AuditTab(RunPanel):
    settings = AuditSettings
    label = "Audit"
    welcome = (
        "How robust is your model, really?",
        "Bring a model and labelled pictures, and get its accuracy under the worst of many attacks, at each budget. "
        "The measurement is checked too, because a model that looks robust often means an attack that is broken.",
        (
            ("Probe", "The model is checked and timed, and the page says how long the rest will take."),
            ("Attack", "Each picture is broken at the smallest budget that any attack can find."),
            ("Report", "Figures with intervals, weak classes and checks, in one file that opens offline."),
        ),
    )
    examples: ClassVar = {
        "ResNet-18 as it is": {"model": "resnet18"},
        "ResNet-18 behind JPEG": {"model": "resnet18", "defence": "jpeg:75", "eps": "1,2,4"},
    }

    def lay_out_form(self, form: Form) -> None:
        add_dataset(form)
        with gr.Group():
            form.model()
            with gr.Row():
                form.preset(min_width=130)
                form.text("eps", "Budgets (eps)", min_width=130, placeholder="1, 2, 4, 8")
        with gr.Accordion("A state dict, or your own classes", open=False, visible=not form.is_hosted):
            gr.Markdown("Type the file's path as the model, and describe it here.")
            for name in AuditSettings.described:
                form.add_field(name)
        form.finish("Audit", leave_out=("labels",))
        form.adjust = with_dataset

    def lay_out(self) -> Sequence[Any]:
        self._files, self._body = downloads("Report (HTML)", "Pictures (CSV)"), gr.HTML()
        return [*self._files, self._body]

    def show(self, job: Job, run: Run) -> Updates:
        files = *(served(run.folder / name, name) for name in ("report.html", "results.csv")), zipped(run.folder)
        return {self._body: body(run), **dict(zip(self._files, files, strict=True))}
