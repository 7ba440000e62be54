"""Choosing the picture: an upload, or one of the bundled photos."""

import filecmp
import tempfile
from pathlib import Path

import gradio as gr

from workbench import paths
from workbench.errors import InputError
from workbench.images import png_bytes, read_image
from workbench.samples import find_samples
from workbench.ui.markup import widgets

_BROWSERS_SHOW = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".avif")
_CONVERTED_SIDE = 4096
_SCRATCH = tempfile.TemporaryDirectory(prefix="workbench-")


def scratch_file(name: str) -> Path:
    """A new place for a file that Gradio may serve. Run folders themselves are not served."""
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name)) / name


def original(path: Path) -> Path:
    """Trace Gradio's copy of a bundled photo back to the photo."""
    bundled = paths.PHOTOS / path.name
    return bundled if bundled.is_file() and filecmp.cmp(bundled, path, shallow=False) else path


class Picture:
    def __init__(self, kind: str) -> None:
        self._samples = [sample.path for sample in find_samples(paths.PHOTOS)]
        self.image = gr.Image(
            self._samples[0],
            label="Image",
            type="filepath",
            sources=["upload"],
            height=170,
            buttons=[],
            interactive=True,
            elem_id=f"{kind}-image",
        )
        # Take the uploaded bytes as they are. Gradio would open them first, and fail without saying why.
        self.image.preprocess = lambda payload: payload and payload.path  # type: ignore[method-assign]
        self._gallery = gr.Gallery(
            list(self._samples),
            label="Sample photos",
            columns=len(self._samples),
            container=False,
            show_label=False,
            allow_preview=False,
            object_fit="cover",
            interactive=False,
            buttons=[],
            elem_classes="wb-samples",
        )

    def wire(self, notice: gr.HTML) -> None:
        self._gallery.select(self._choose, None, [self.image, notice])
        self.image.upload(self._receive, self.image, [self.image, notice])

    def _choose(self, event: gr.SelectData) -> tuple[Path, gr.HTML]:
        return self._samples[event.index], gr.HTML(visible=False)

    def _receive(self, upload: str) -> tuple[object, gr.HTML]:
        """Check an upload at once, and turn one that browsers cannot show into a lossless copy."""
        path = Path(upload)
        shown = path.suffix.lower() in _BROWSERS_SHOW
        try:
            image = read_image(path, 64 if shown else _CONVERTED_SIDE)
        except InputError as error:
            return None, gr.HTML(widgets.message(error, error=True), visible=True)
        if shown:
            return gr.skip(), gr.HTML(visible=False)
        copy = scratch_file(f"{path.stem}.png")
        copy.write_bytes(png_bytes(image))
        return copy, gr.HTML(visible=False)
