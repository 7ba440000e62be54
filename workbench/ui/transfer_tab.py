"""The Transfer tab: attacks that have no gradient of their victim."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import gradio as gr

from workbench import paths
from workbench.attacks.settings import QuerySettings, TransferSettings
from workbench.events import Finished
from workbench.models.catalogue import CLASSIFIERS
from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.markup import parts
from workbench.runs.per_image.report import exhibit, overview
from workbench.runs.sweeps.results import Sweep
from workbench.ui.comparison import Comparison
from workbench.ui.form import Form
from workbench.ui.gallery import Gallery
from workbench.ui.panel import RunPanel, SweepPanel, Updates
from workbench.ui.picture import Picture, add_dataset, photos, with_dataset


class MatrixPanel(SweepPanel):
    settings = TransferSettings
    label = "Matrix"
    welcome = (
        "Made on one model, tried on others",
        "Craft images on surrogates that you have, and see which other models they fool. "
        "The victims give the attack nothing: no gradient, and no answer.",
        (
            ("Attack", "Each surrogate makes its own images. With MAP on, you see its mask at work."),
            ("Judge", "Each victim reads the saved PNGs through its own preprocessing."),
            ("Compare", "A heat map has every pair, and a gallery has every image."),
        ),
    )
    examples: ClassVar = {
        "ResNet-18 to three others": {},
        "with and without MAP": {"preset": "mifgsm", "steps": 50, "paired": True, "victims": "resnet50"},
    }

    def lay_out_form(self, form: Form) -> None:
        add_dataset(form)
        with gr.Group():
            for name in ("surrogates", "victims"):
                chosen = getattr(form.start, name).split(",")
                box = gr.Dropdown(
                    [*CLASSIFIERS], value=chosen, label=name.capitalize(), multiselect=True, allow_custom_value=True
                )
                form.add(name, box, lambda names: ",".join(names or ()), lambda names: names.split(","))
            with gr.Row():
                form.preset(scale=3, min_width=130)
                form.text("eps", "Budget (eps)", scale=2, min_width=145)
            with gr.Row():
                form.add_field("map", gr.Checkbox(label="MAP", min_width=80, scale=0))
                form.add_field("paired", gr.Checkbox(label="With and without MAP", min_width=200))
        form.finish(leave_out=("runs", "labels"), first=lambda: self._lay_out_more(form))
        form.adjust = _adjusted

    def _lay_out_more(self, form: Form) -> None:
        about = "Attack all the surrogates at once, by the mean of their logits."
        form.add("ensemble", gr.Checkbox(label="As one ensemble", info=about), show=lambda _: False, of="surrogates")

    def lay_out(self) -> Sequence[Any]:
        own = super().lay_out()
        self._gallery = Gallery()
        return [*own, *self._gallery.components]

    def wire(self, page: gr.Blocks, job_id: gr.BrowserState) -> None:
        super().wire(page, job_id)
        self.form.wire_budget()
        self._gallery.wire(job_id, self._sweep)

    def _sweep(self, job_id: str) -> Sweep | None:
        job = self.desk.get(job_id)
        return Sweep.open(job.result.folder) if job and isinstance(job.result, Finished) else None

    def present(self, job: Job, folder: Path) -> Updates:
        return super().present(job, folder) | self._gallery.show(Sweep.open(folder))


def _adjusted(given: dict[str, Any]) -> dict[str, Any]:
    if given.pop("ensemble"):
        given["surrogates"] = given["surrogates"].replace(",", "+")
    return with_dataset(given)


class QueryPanel(RunPanel):
    settings = QuerySettings
    label = "Label only"
    welcome = (
        "When all you get is the answer",
        "Fool a classifier that tells you only its top class. "
        "The attack finds any image that it gets wrong, and then spends its queries on making the change smaller.",
        (
            ("Start", "From noise (par), or from another model's gradients (cisa)."),
            ("Shrink", "Every query is a real 8-bit image, and each is counted."),
            ("Judge", "The nearest image that fooled is saved, and put to the model once more."),
        ),
    )
    examples: ClassVar = {
        "300 queries on the cat": {"images": paths.PHOTOS / "cat.jpg", "queries": 300},
        "from noise alone": {"images": paths.PHOTOS / "coffee.jpg", "preset": "par"},
    }

    def lay_out_form(self, form: Form) -> None:
        Picture(form.desk, "query", "Image", photos()).join(form, "images")
        with gr.Group():
            form.model()
            with gr.Row():
                form.preset(scale=3, min_width=130)
                form.text("queries", "Queries", scale=2)
        form.finish(
            leave_out=("labels", "first_class"),
            first=lambda: Picture(form.desk, "guide", "Guide (with a target)", height=110).join(
                form, "guide", needed=False
            ),
        )

    def lay_out(self) -> Sequence[Any]:
        self._comparison, self._details = Comparison(), gr.HTML()
        return [*self._comparison.components, self._details]

    def show(self, job: Job, run: Run) -> Updates:
        shown = exhibit(run, next(run.records()))
        return self._comparison.show(run, shown) | {
            self._comparison.scores: parts.victims(shown.verdict.trials),
            self._details: parts.stack(
                overview(run), parts.heading("The perturbation"), parts.figures(shown.perturbation)
            ),
        }
