"""Choosing the picture: an upload, or one of the bundled photos."""

import secrets
import tempfile
from pathlib import Path

import gradio as gr

from workbench import paths
from workbench.errors import InputError
from workbench.images import KINDS, MAX_MEGAPIXELS, preview_bytes, read_image
from workbench.samples import file_sha256, find_samples
from workbench.ui.markup import widgets

_BROWSERS_SHOW = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".avif")
_PREVIEW_SIDE = 512
# Gradio opens an upload before any handler sees it, and does not say why that failed.
_NOT_A_PICTURE = f"That file is not a {KINDS} picture of at most {MAX_MEGAPIXELS} megapixels."
_SCRATCH = tempfile.TemporaryDirectory(prefix="workbench-")


def scratch_file(name: str) -> Path:
    """A new place for a file that Gradio may serve. Run folders themselves are not served."""
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name)) / name


def _refusal(sentence: str) -> tuple[None, gr.HTML]:
    return None, gr.HTML(widgets.message(sentence, error=True), visible=True)


class Picture:
    def __init__(self, kind: str) -> None:
        self._samples = [sample.path for sample in find_samples(paths.PHOTOS)]
        self._originals = {file_sha256(path): path for path in self._samples}
        self.image = gr.Image(
            str(self._samples[0]),
            label="Image",
            type="filepath",
            image_mode=None,  # The uploaded bytes, as they are.
            sources=["upload"],
            height=170,
            buttons=[],
            interactive=True,
            elem_id=f"{kind}-image",
        )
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
        self.image.upload(self._receive, self.image, [self.image, notice]).failure(
            lambda: _refusal(_NOT_A_PICTURE), None, [self.image, notice]
        )

    def original(self, shown: str) -> Path:
        """Trace what the page shows back to the bundled photo or the upload that it stands for."""
        return self._originals.get(file_sha256(Path(shown)), Path(shown))

    def _choose(self, event: gr.SelectData) -> tuple[Path, gr.HTML]:
        return self._samples[event.index], gr.HTML(visible=False)

    def _receive(self, upload: str) -> tuple[Path | None, gr.HTML]:
        try:
            return self.to_show(Path(upload)), gr.HTML(visible=False)
        except InputError as error:
            return _refusal(str(error))

    def to_show(self, path: Path) -> Path:
        """Check a picture, and stand a preview in for one that browsers cannot show."""
        image = read_image(path, _PREVIEW_SIDE)
        if path.suffix.lower() in _BROWSERS_SHOW:
            return path
        preview = scratch_file(f"{path.stem}.jpg")
        # The tail, which viewers ignore, keeps apart two uploads whose previews look the same.
        preview.write_bytes(preview_bytes(image) + secrets.token_bytes(16))
        self._originals[file_sha256(preview)] = path
        return preview
