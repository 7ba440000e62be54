"""The Concept tab: push a concept in or out, and see whether anything real moved."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, ClassVar

import gradio as gr

from workbench import paths, textures
from workbench.attacks.settings import ConceptSettings
from workbench.errors import InputError
from workbench.events import Listed
from workbench.runs.concepts.report import body
from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.markup import parts
from workbench.runs.per_image.report import exhibit
from workbench.runs.questions import Layers
from workbench.ui.comparison import Comparison
from workbench.ui.form import Form
from workbench.ui.live import follow
from workbench.ui.markup import widgets
from workbench.ui.panel import RunPanel, Updates
from workbench.ui.picture import Picture, add_folder, photos

_LAST = ("The last", "")


class ConceptTab(RunPanel):
    settings = ConceptSettings
    label = "Concept"
    welcome = (
        "Did the concept move, or only the probe?",
        "Push a concept such as stripes into or out of an image, as a model sees it. The published result is "
        "negative: a probe's score moves far while nothing visible changes, so every run comes with controls.",
        (
            ("Learn", "Three probes learn the concept, each from its own pictures."),
            ("Attack", "One of them is attacked, beside plain BIM at the same budget."),
            ("Check", "The other probes, random directions and other concepts tell what moved."),
        ),
    )
    examples: ClassVar = {
        "stripes on the cat": {"images": paths.PHOTOS / "cat.jpg", "model": "resnet18", "compare": False},
        "dots on the coffee": {"images": paths.PHOTOS / "coffee.jpg", "model": "resnet18", "concept": "dotted"},
    }

    def lay_out_form(self, form: Form) -> None:
        Picture(form.desk, "concept", "Image", photos(), height=130).join(form, "images")
        with gr.Group():
            with gr.Row():
                concepts = gr.Dropdown([*textures.PATTERNS], label="Concept", allow_custom_value=True, min_width=130)
                form.add("concept", concepts)
                form.add_field("direction", gr.Dropdown(["add", "suppress"], label="Direction", min_width=130))
            form.model()
            with gr.Row():
                layers = gr.Dropdown([_LAST], value="", label="Layer", allow_custom_value=True, min_width=130)
                form.add_field("layer", layers)
                form.add_field("weight", gr.Textbox("100", label="Weight (λ)", max_lines=1, min_width=130))
            with gr.Row():
                form.preset(min_width=130)
                form.text("eps", "Budget (eps)", min_width=130)
        leave_out = "labels", "first_class", "targeted", "batch_size", "share_time"
        form.finish(leave_out=leave_out, first=lambda: self._lay_out_more(form))
        form.adjust = lambda given: (
            {name: value for name, value in given.items() if name != "my_concept"}
            | {"concept": given["my_concept"] or given["concept"]}
        )

    def _lay_out_more(self, form: Form) -> None:
        add_folder(form, "my_concept", "Pictures of your own concept (20 or more)", of="concept")
        add_folder(form, "negatives", "Pictures without it (else built-in ones)")
        form.text("library", "Library", info="A folder on this machine, with a folder for each concept, as in DTD.")

    def wire(self, page: gr.Blocks, job_id: gr.BrowserState) -> None:
        super().wire(page, job_id)
        form, listed = self.form, gr.State("")
        form.wire_budget()
        form["layer"].focus(self._layers, [form["model"], listed], [form["layer"], listed, self.notice])
        form["model"].input(_forgotten, [form["model"], listed], [form["layer"], listed])

    async def _layers(self, model: str, listed: str) -> AsyncIterator[Any]:
        """Only the worker can load a model, so the list is fetched when it is first wanted."""
        yield gr.skip()
        if not model or model == listed:
            return
        try:
            if self.desk.admission:
                self.desk.admission.check_models(model)
            job = self.desk.submit(Layers(model))
            async for html in follow(self.desk.queue, job):
                yield gr.skip(), gr.skip(), gr.HTML(html, visible=True)
            if not isinstance(job.result, Listed):
                raise InputError(job.error)
        except InputError as error:
            yield gr.skip(), gr.skip(), gr.HTML(widgets.message(error, error=True), visible=True)
        else:
            yield gr.Dropdown([_LAST, *reversed(job.result.layers)]), model, gr.HTML(visible=False)

    def lay_out(self) -> Sequence[Any]:
        self._comparison, self._body = Comparison(), gr.HTML()
        return [*self._comparison.components, self._body]

    def show(self, job: Job, run: Run) -> Updates:
        shown = exhibit(run, next(run.records()))
        return self._comparison.show(run, shown) | {
            self._comparison.scores: parts.scores(job.history, job.scores),
            self._body: body(run),
        }


def _forgotten(model: str, listed: str) -> Any:
    return (gr.Dropdown([_LAST], value=""), "") if listed and model != listed else gr.skip()
