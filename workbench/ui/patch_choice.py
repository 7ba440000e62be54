"""Choosing a patch, which also selects the model and the class that it was trained for."""

from pathlib import Path
from typing import Any

import gradio as gr

from workbench.errors import InputError
from workbench.models.catalogue import CLASSIFIERS
from workbench.patches import Patch, bundled_patches, read_patch
from workbench.ui.desk import Desk
from workbench.ui.picture import Picture


def first_patch() -> Patch:
    return read_patch(bundled_patches()["orange"])


def class_text(target: str | None) -> str:
    """What to put in a class box. The index is worth showing only where ImageNet has the name twice."""
    name = (target or "").rpartition("#")[0] or target or ""
    return str(target) if name.isdigit() or name in ("crane", "maillot", "cardigan", "Cardigan") else name


class PatchChoice(Picture):
    def __init__(self, desk: Desk, name: str) -> None:
        super().__init__(
            desk, name, "Patch", sorted(bundled_patches().values(), key=lambda path: path.stem != "orange"), height=130
        )
        self._boxes: list[Any] = []

    def selects(self, model: gr.Dropdown, target: gr.Textbox) -> None:
        self._boxes = [model, target]

    @property
    def filled(self) -> list[Any]:
        return [self.image, *self._boxes]

    def wire(self, notice: gr.HTML) -> None:
        super().wire(notice)
        if self._boxes:
            self.picked = [after(self._aim, self.image, self._boxes).then for after in self.picked]

    def _aim(self, shown: str | None) -> Any:
        try:
            patch = read_patch(self.original(shown))
        except InputError:
            return gr.skip()
        # An upload may choose only among the catalogue's models.
        return self._values([name for name in (patch.model or "").split(",") if name in CLASSIFIERS], patch)

    def _values(self, models: list[str], patch: Patch) -> list[Any]:
        model = (models if self._boxes[0].multiselect else models[0]) if models else gr.skip()
        return [model, class_text(patch.target)]

    def take(self, file: Path) -> list[Any]:
        """The values for `filled` that choose a patch which this visitor has trained."""
        patch = read_patch(file)
        return [file, *(self._values((patch.model or "").split(","), patch) if self._boxes else ())]
