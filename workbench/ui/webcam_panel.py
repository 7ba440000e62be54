"""The live webcam. The browser's half is `templates/camera.js`; its frames go to `frames.py`."""

import json
import secrets
from typing import Any

import gradio as gr

from workbench.errors import InputError
from workbench.images import png_bytes, read_image
from workbench.patches import read_patch
from workbench.runs.camera.messages import Lens
from workbench.runs.camera.streams import Streams
from workbench.runs.markup import data_url
from workbench.ui.desk import Desk
from workbench.ui.form import model_box
from workbench.ui.markup import resource, widgets
from workbench.ui.patch_choice import PatchChoice, class_text, first_patch


class WebcamPanel:
    def __init__(self, desk: Desk, streams: Streams) -> None:
        self._desk, self._streams, patch = desk, streams, first_patch()
        with gr.Tab("Live", id="live", elem_id="live-tab") as self.tab, gr.Row():
            with gr.Column(scale=1, min_width=260, elem_classes="wb-form"):
                self.choice = PatchChoice(desk, "live")
                with gr.Group():
                    self._model = model_box("classifier", str(patch.model))
                    desk.offer(self._model)
                    self._target = gr.Textbox(class_text(patch.target), label="Class to watch", max_lines=1)
                self.choice.selects(self._model, self._target)
                gr.Markdown(
                    "Hold a printed patch up to your camera, or drag a virtual one over the picture, and watch the "
                    "model change its mind. Frames go to this server to be classified, and are not stored."
                )
            with gr.Column(scale=4, min_width=320):
                self._notice = gr.HTML(visible=False)
                # The template leaves the value out, so that a new one does not redraw the running camera.
                self._stage = gr.HTML("{}", html_template=str(widgets.camera()), js_on_load=resource("camera.js"))

    def wire(self) -> None:
        self.choice.wire(self._notice)
        # The browser asks again whenever the camera is on and what it is seen through has changed.
        changed: list[Any] = [self.choice.image.change, self._model.change, self._target.blur, self._target.submit]
        for after in (*changed, *self.choice.picked):
            after(None, js="() => document.dispatchEvent(new Event('workbench-lens'))")
        self._stage.submit(self._open, self.choice.filled, self._stage, trigger_mode="always_last")

    def _open(self, shown: str | None, model: str, target: str | None) -> str:
        try:
            patch = read_patch(self.choice.original(shown)) if shown else None
            if not model:
                raise InputError("Choose a model.")
            lens = Lens(model.strip(), (target or "").strip() or None, patch.path if patch else None)
            stream = self._desk.open_stream(self._streams, lens)
        except InputError as error:
            return json.dumps({"error": str(error), "asked": secrets.token_hex(4)})
        if patch:
            picture = png_bytes(read_image(patch.path, 512, keep_alpha=True))
            stream |= {"patch": data_url(picture, "png"), "side": max(patch.image.size)}
        return json.dumps(stream)
