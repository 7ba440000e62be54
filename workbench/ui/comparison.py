"""One clean picture beside its adversarial image, with the measures of their difference."""

from typing import Any

import gradio as gr

from workbench.runs import wording
from workbench.runs.folder import Run
from workbench.runs.markup import parts
from workbench.runs.per_image.report import Exhibit
from workbench.runs.per_image.summary import Tally
from workbench.ui.files import served, zipped
from workbench.ui.outcome import downloads


def png_name(shown: Exhibit) -> str:
    return f"{shown.record.stem}-adversarial.png"


class Comparison:
    def __init__(self, with_zip: bool = True) -> None:
        with gr.Row():
            # Paths, not pictures: Gradio would send a picture as lossy WebP.
            self._slider = gr.ImageSlider(
                label="Clean | adversarial", type="filepath", interactive=False, buttons=["fullscreen"], height=340
            )
            with gr.Column():
                self._measures, self.scores = gr.HTML(), gr.HTML()
                self._png, *self._zip = downloads("Adversarial PNG", with_zip=with_zip)
        self.components = [self._slider, self._measures, self.scores, self._png, *self._zip]

    def show(self, run: Run, shown: Exhibit) -> dict[Any, Any]:
        stem = shown.record.stem
        adversarial, summary = served(run.adversarial(stem), png_name(shown)), Tally([(stem, shown.verdict)]).summary()
        assert summary
        return {
            self._slider: (served(run.clean(stem), f"{stem}-clean.png"), adversarial),
            self._measures: parts.measures(wording.measures(summary)),
            self._png: adversarial,
            **{button: zipped(run.folder) for button in self._zip},
        }
