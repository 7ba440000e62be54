"""The Studies tab: a grid of attacks, with its table and plot."""

from typing import ClassVar

import gradio as gr

from workbench.attacks.settings import SweepSettings
from workbench.models import catalogue
from workbench.runs.sweeps.plan import read_study, study_names
from workbench.ui.form import Form, model_box, model_choices
from workbench.ui.panel import SweepPanel
from workbench.ui.picture import add_folder


class StudiesTab(SweepPanel):
    settings = SweepSettings
    label = "Studies"
    welcome = (
        "The papers' experiments, one click each",
        "Run a grid of attacks and get its table and plot, beside the published figures. "
        "At the paper's 2,000 steps a study needs a GPU; on a laptop, give fewer steps.",
        (
            ("Estimate", "Two steps are timed first, and the page says how long the whole will take."),
            ("Run", "Stop whenever you like. The same study goes on from where it was."),
            ("Compare", "Each rate comes with its interval, overall and by task."),
        ),
    )
    examples: ClassVar = {
        "how long would “methods” take?": {
            "study": "methods",
            "model": "smolvlm-single",
            "steps": 20,
            "estimate": True,
        },
        "a concept's weight": {"study": "concept-lambda", "model": "resnet18", "steps": 10},
    }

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
        self._study.input(self._models_for, [self._study, self.form["model"]], self.form["model"])

    def _models_for(self, study: str, chosen: list[str]) -> gr.Dropdown:
        """Offer the kind of model that the study attacks, and drop those of the other kind."""
        kind = read_study(study)[1].command
        others = catalogue.for_kind("classifier" if kind == "vlm" else "vlm")
        offered = [
            choice
            for choice in model_choices(kind)
            if not self.desk.admission or choice[1] in self.desk.admission.models
        ]
        return gr.Dropdown(offered, value=[name for name in chosen if name not in others])


def _description(name: str) -> str:
    return read_study(name)[1].description
