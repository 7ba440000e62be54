"""A panel that attacks one picture: what the VLM and Classifier tabs share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import gradio as gr

from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.markup import parts
from workbench.runs.per_image.report import Exhibit, exhibit
from workbench.runs.per_image.wording import step_tables
from workbench.runs.reproduce import snippet
from workbench.ui.comparison import Comparison, png_name
from workbench.ui.form import Form
from workbench.ui.panel import RunPanel, Updates
from workbench.ui.picture import Picture, photos

STAGES = (
    ("Attack", "Press Run and watch it converge. The model downloads on first use."),
    ("Judge", "The saved PNG is read back and put to the unmodified model."),
    ("Check", "Download the PNG, with a snippet that needs none of our code."),
)


class AttackPanel(RunPanel):
    target_label: ClassVar[str]
    example_target: ClassVar[str]

    def lay_out_form(self, form: Form) -> None:
        Picture(form.desk, self.settings.kind, "Image", photos()).join(form, "images")
        with gr.Group():
            form.model()
            with gr.Row(equal_height=True):
                form.add(
                    "target",
                    gr.Textbox(self.example_target, label=self.target_label, max_lines=1, scale=3, min_width=130),
                )
                form.add("untargeted", gr.Checkbox(label="Untargeted", elem_classes="wb-beside"))
            with gr.Row():
                form.preset(scale=3, min_width=130)
                form.text("eps", "Budget (eps)", scale=2, min_width=145)
        form.finish(
            leave_out=("labels", "first_class", "eval", "targeted", "batch_size", "examples", "share_time"),
            first=lambda: self.lay_out_more(form),
        )
        form.adjust = self.adjust

    def lay_out_more(self, form: Form) -> None:
        """Add any inputs of its own to the folded settings."""

    def adjust(self, given: dict[str, Any]) -> dict[str, Any]:
        if not given["untargeted"]:
            return given | {"untargeted": None, "target": given["target"] or ""}
        return given | {"untargeted": "untargeted" in self.settings.model_fields or None, "target": None}

    def wire(self, page: gr.Blocks, job_id: gr.BrowserState) -> None:
        super().wire(page, job_id)
        form = self.form
        form.wire_budget()
        form["untargeted"].change(lambda on: gr.Textbox(interactive=not on), form["untargeted"], form["target"])

    def lay_out(self) -> Sequence[Any]:
        self.comparison = Comparison()
        own = self.lay_out_own()
        self._details = gr.HTML()
        return [*self.comparison.components, self._details, *own]

    @abstractmethod
    def lay_out_own(self) -> Sequence[Any]: ...

    @abstractmethod
    def show_own(self, run: Run, exhibit: Exhibit) -> Updates: ...

    def show(self, job: Job, run: Run) -> Updates:
        shown = exhibit(run, next(run.records()))
        code = snippet(run.manifest, shown.verdict, png_name(shown))
        check = (parts.heading("Check it yourself"), parts.code("With the stock model", code)) if code else ()
        return (
            self.show_own(run, shown)
            | self.comparison.show(run, shown)
            | {
                self._details: parts.stack(
                    parts.heading("The perturbation"),
                    parts.figures(shown.perturbation),
                    parts.heading("How it converged"),
                    parts.charts(job.history, job.validation),
                    *map(parts.wide_table, step_tables(run.summary)),
                    *check,
                ),
            }
        )
