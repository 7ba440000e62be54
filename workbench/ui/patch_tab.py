"""The Patch tab: train a patch, test one, and print one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import gradio as gr

from workbench import paths
from workbench.attacks.presets import checked
from workbench.attacks.settings import EvaluateSettings, PatchSettings, SheetSettings
from workbench.errors import InputError
from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.patches.sheet import write_sheet
from workbench.runs.records import PatchSummary
from workbench.runs.report import body
from workbench.ui.desk import Desk
from workbench.ui.files import scratch_file, served, zipped
from workbench.ui.form import Form
from workbench.ui.markup import widgets
from workbench.ui.outcome import downloads
from workbench.ui.panel import RunPanel, Updates
from workbench.ui.patch_choice import PatchChoice, class_text, first_patch
from workbench.ui.picture import Picture, add_folder


def patch_file(run: Run) -> Path:
    name = run.summary.by_model[0].target_name if isinstance(run.summary, PatchSummary) else "my"
    return served(run.patch, "".join(c if c.isalnum() else "-" for c in name[:60]) + "-patch.png")


class _PatchPanel(RunPanel):
    def lay_out(self) -> Sequence[Any]:
        self._files = downloads("Patch (PNG)", "Placements (CSV)")
        self._body = gr.HTML()
        return [*self._files, self._body]

    def show(self, job: Job, run: Run) -> Updates:
        files = patch_file(run), served(run.folder / "results.csv", "placements.csv"), zipped(run.folder)
        return {self._body: body(run), **dict(zip(self._files, files, strict=True))}


class TrainPanel(_PatchPanel):
    settings = PatchSettings
    label = "Train"
    welcome = (
        "A sticker that decides what the model sees",
        "Train a small picture that makes a classifier choose your class, wherever it appears. "
        "Choose the physical preset for one that you mean to print.",
        (
            ("Train", "Watch the patch form over a few minutes. Stop keeps the best one so far."),
            ("Judge", "The saved PNG is pasted on unseen pictures and put to the unmodified model."),
            ("Use", "It is then waiting under Test and Print, and in the Webcam tab."),
        ),
    )
    examples: ClassVar = {
        "a banana, in a minute": {"target": "banana", "steps": 300},
        "a round toaster to print": {"target": "toaster", "preset": "physical", "shape": "circle"},
    }

    def lay_out_form(self, form: Form) -> None:
        with gr.Group():
            form.model(several=True)
            with gr.Row():
                form.text("target", "Target class", scale=3)
                form.text("size", "Size (px)", scale=2)
            with gr.Row():
                form.preset(scale=3, min_width=110)
                form.add("shape", gr.Dropdown(["auto", "square", "circle"], label="Shape", scale=2, min_width=110))
        with gr.Accordion("Make it look like a picture", open=False):
            Picture(form.desk, "patch", "Picture", height=130).join(form, "picture", needed=False)
            about = "How recognisable it stays. At 0, only its outline is used."
            likeness = gr.Slider(0, 0.95, dict(form.start)["likeness"], step=0.05, label="Likeness", info=about)
            form.add("likeness", likeness, show=float)
        with gr.Accordion("Your own backgrounds", open=False):
            add_folder(form, "images", "Backgrounds (else the bundled photos)")
            add_folder(form, "test_images", "Test pictures (else a tenth of those)")
        form.finish("Train")

    def hand_on(self, job_id: gr.BrowserState, choices: Sequence[PatchChoice]) -> None:
        """Have a newly trained patch chosen wherever a patch is."""

        def values(job: str) -> Any:
            run = self.finished(job)
            return [value for choice in choices for value in choice.take(patch_file(run))] if run else gr.skip()

        filled = [component for choice in choices for component in choice.filled]
        for watching in (self.ran, self.reattached):
            watching.then(values, job_id, filled)


class TestPanel(_PatchPanel):
    settings = EvaluateSettings
    label = "Test"
    welcome = (
        "How well does a patch really work?",
        "Put any patch, yours or another's, on your pictures and any classifier. "
        "See how often it wins beside a patch of noise, and how that depends on its size, angle and position.",
        (),
    )
    examples: ClassVar = {
        "the orange on its own model": {"patch": paths.PATCHES / "orange.png", "model": "resnet18", "target": "orange"},
        "the orange on a stranger": {"patch": paths.PATCHES / "orange.png", "model": "resnet50", "target": "orange"},
    }

    def lay_out_form(self, form: Form) -> None:
        self.choice, patch = PatchChoice(form.desk, "evaluate").join(form, "patch"), first_patch()
        with gr.Group():
            model = form.model(patch.model, several=True)
            with gr.Row():
                target = form.add(
                    "target",
                    gr.Textbox(class_text(patch.target), label="Target class", max_lines=1, scale=3, min_width=110),
                )
                form.preset(scale=2, min_width=120)
        self.choice.selects(model, target)
        add_folder(form, "images", "Pictures (else the bundled photos)")
        form.finish("Test")


class PrintPanel:
    def __init__(self, desk: Desk) -> None:
        with gr.Tab("Print", id="print", elem_id="print-tab") as self.tab, gr.Row():
            with gr.Column(scale=3, min_width=320, elem_classes="wb-form"):
                self.choice = PatchChoice(desk, "print")
                with gr.Group():
                    about = "The longer side of each copy."
                    self._sizes = gr.Textbox(
                        SheetSettings.model_fields["sizes"].default, label="Sizes (cm)", info=about
                    )
                    self._paper = gr.Radio(["A4", "Letter"], value="A4", label="Paper")
                self._make = gr.Button("Make the sheet", variant="primary")
            with gr.Column(scale=7, min_width=320):
                self._notice = gr.HTML(visible=False)
                self._pdf = gr.DownloadButton("Download the PDF", variant="primary", visible=False)
                gr.HTML(
                    widgets.welcome(
                        "From the screen to paper",
                        "Make a PDF with the patch at the sizes you choose. "
                        "Patches from the physical preset are the ones trained to survive a printer and a camera.",
                        (
                            ("Print", "At 100%, in colour, on matte paper. The ruler on the sheet must measure 10 cm."),
                            ("Cut", "Along the marks. Glue it to card, so that it stays flat."),
                            ("Hold it up", "In the Webcam tab, bring it near enough to fill the dashed guide."),
                        ),
                    )
                )

    def wire(self) -> None:
        self.choice.wire(self._notice)
        inputs = [self.choice.image, self._sizes, self._paper]
        self._make.click(self._sheet, inputs, [self._notice, self._pdf])

    def _sheet(self, shown: str | None, sizes: str, paper: str) -> tuple[gr.HTML, gr.DownloadButton]:
        try:
            patch = self.choice.original(shown)
            given = {"patch": patch, "sizes": sizes, "paper": paper, "out": scratch_file(f"{patch.stem}.pdf")}
            settings = checked(SheetSettings, given)
            pdf = write_sheet(settings)
        except InputError as error:
            return gr.HTML(widgets.message(error, error=True), visible=True), gr.DownloadButton(visible=False)
        ready = f"The sheet is ready: {patch.stem} at {settings.sizes} cm, on {paper} paper."
        return gr.HTML(widgets.message(ready), visible=True), gr.DownloadButton(value=pdf, visible=True)
