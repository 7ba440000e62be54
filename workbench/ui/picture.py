"""Choosing a picture: an upload, or one of the bundled ones."""

import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import gradio as gr

from workbench import paths
from workbench.errors import InputError
from workbench.images import KINDS, MAX_MEGAPIXELS, SUFFIXES, preview_bytes, read_image
from workbench.samples import file_sha256, find_samples
from workbench.ui.desk import Desk
from workbench.ui.files import gathered, is_upload, scratch_file
from workbench.ui.form import Form
from workbench.ui.markup import widgets

_BROWSERS_SHOW = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".avif")
_PREVIEW_SIDE = 512
# Gradio opens an upload before any handler sees it, and does not say why that failed.
_NOT_A_PICTURE = f"That file is not a {KINDS} picture of at most {MAX_MEGAPIXELS} megapixels."


def photos() -> list[Path]:
    return [sample.path for sample in find_samples(paths.PHOTOS)]


def _refusal(sentence: str) -> tuple[None, gr.HTML]:
    return None, gr.HTML(widgets.message(sentence, error=True), visible=True)


class Picture:
    def __init__(self, desk: Desk, name: str, label: str, samples: Sequence[Path] = (), height: int = 170) -> None:
        self._samples, self._label, self.desk = samples, label, desk
        self._originals = {file_sha256(path): path for path in samples}
        self.image = gr.Image(
            str(samples[0]) if samples else None,
            label=label,
            type="filepath",
            image_mode=None,  # The uploaded bytes, as they are.
            sources=["upload"],
            placeholder="Drop a picture here, or click to upload",
            height=height,
            buttons=[],
            interactive=True,
            elem_id=f"{name}-image",
            elem_classes="wb-upload",
        )
        self._gallery = gr.Gallery(
            list(samples),
            label="Samples",
            columns=5,
            container=False,
            show_label=False,
            allow_preview=False,
            object_fit="cover",
            interactive=False,
            buttons=[],
            visible=bool(samples),
            elem_classes="wb-samples",
        )

    def join(self, form: Form, name: str, needed: bool = True) -> Self:
        def show(given: Path | str | None) -> Any:
            if given and Path(given).is_dir():  # A universal run's folder, which has its own input.
                return gr.skip()
            return self.to_show(Path(given)) if given and Path(given).is_file() else None

        form.add(name, self.image, lambda shown: self.original(shown) if shown or needed else None, show, self.wire)
        return self

    def wire(self, notice: gr.HTML) -> None:
        outputs = [self.image, notice]
        received = self.image.upload(self._receive, self.image, outputs)
        received.failure(lambda: _refusal(_NOT_A_PICTURE), None, outputs)
        self.picked = [self._gallery.select(self._choose, None, outputs).success, received.success]
        """Triggers for the user's own choice of another picture."""

    def original(self, shown: str | None) -> Path:
        """Trace what the page shows back to the bundled file or the upload that it stands for."""
        if not shown:
            raise InputError(f"There is no {self._label.lower()}; upload one or pick a sample.")
        if not Path(shown).exists():
            raise InputError(f"The {self._label.lower()} has expired; upload it again.")
        if self.desk.admission:
            self.desk.admission.check_files(Path(shown))
        return self._originals.get(file_sha256(Path(shown)), Path(shown))

    def _choose(self, event: gr.SelectData) -> tuple[Path, gr.HTML]:
        return self._samples[event.index], gr.HTML(visible=False)

    def _receive(self, upload: str) -> tuple[Path | None, gr.HTML]:
        try:
            if self.desk.admission:
                self.desk.admission.check_files(Path(upload))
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


def add_folder(form: Form, name: str, label: str, also: Sequence[str] = (), of: str | None = None) -> None:
    """Let the user upload many pictures in place of a setting's default folder."""
    files = gr.File(
        label=label,
        file_count="multiple",
        file_types=[*SUFFIXES, *also],
        height=110,
        elem_classes="wb-upload",
        elem_id=f"{form.settings.kind}-{name}",
    )

    def show(folder: Path | str | None) -> list[str] | None:
        return [str(path) for path in sorted(Path(folder).iterdir())] if folder and is_upload(Path(folder)) else None

    form.add(name, files, lambda uploads: gathered(uploads, name.replace("_", "-")) if uploads else None, show, of=of)


def add_dataset(form: Form) -> None:
    """Pictures with their labels: uploaded, or as a `place` on the server, which may have class folders."""
    add_folder(form, "images", "Pictures and a CSV of labels (else the samples)", [".csv"])
    box = gr.Textbox(
        "", label="Or a folder on this machine", placeholder="Or a folder on this machine", container=False, max_lines=1
    )

    def show(folder: Path) -> str:
        return "" if is_upload(folder) or folder.is_relative_to(paths.ASSETS) else str(folder)

    form.add("place", box, lambda text: (text or "").strip().strip('"'), show, of="images")


def with_dataset(given: dict[str, Any]) -> dict[str, Any]:
    """Turn the inputs of `add_dataset` into settings."""
    place = given.pop("place")
    return given | {"images": place} if place else with_labels(given)


def with_labels(given: dict[str, Any]) -> dict[str, Any]:
    """A table among uploaded pictures holds their labels, whatever it is called."""
    images = given.get("images")
    tables = sorted(images.glob("*.[cC][sS][vV]")) if isinstance(images, Path) and is_upload(images) else []
    if len(tables) > 1:
        raise InputError(f"'{tables[0].name}' and '{tables[1].name}' cannot both be the labels; remove one.")
    return given | {"labels": tables[0]} if tables else given
