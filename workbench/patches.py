"""Patch files. Ours are PNGs that name their models and class; anyone else's picture works too."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from workbench import paths
from workbench.errors import InputError
from workbench.images import read_image

MAX_SIDE = 4096
_KEY = "workbench:"


@dataclass(frozen=True)
class Patch:
    path: Path
    image: Image.Image
    """RGBA."""
    model: str | None
    target: str | None

    @property
    def name(self) -> str:
        return self.path.parent.name if self.path.name == "patch.png" else self.path.stem


def bundled_patches() -> dict[str, Path]:
    return {path.stem: path for path in sorted(paths.PATCHES.glob("*.png"))}


def read_patch(given: str | Path) -> Patch:
    """Read a bundled patch by name, a run folder's, or a picture file."""
    bundled = bundled_patches()
    path = bundled.get(str(given).lower()) or Path(given).expanduser().absolute()
    if path.is_dir():
        path /= "patch.png"
    if not path.is_file():
        raise InputError(f"There is no patch at '{path}'; the bundled ones are {', '.join(bundled)}.")
    image = read_image(path, MAX_SIDE, keep_alpha=True)
    if not image.getbbox():
        raise InputError(f"'{path.name}' is wholly transparent.")
    with Image.open(path) as file:
        model, target = (file.info.get(_KEY + name) for name in ("model", "target"))
    # ImageNet-Patch names its files "<class index>-<class name>".
    numbered = re.fullmatch(r"(\d{1,3})-([a-z][a-z_ -]*)", path.stem.lower())
    return Patch(
        path, image, model and str(model), str(target) if target else numbered and f"{numbered[2]}#{numbered[1]}"
    )


def patch_bytes(image: Image.Image, model: str, target: str) -> bytes:
    """Encode an RGBA patch, leaving out an alpha that hides nothing."""
    notes, buffer = PngInfo(), io.BytesIO()
    notes.add_itxt(_KEY + "model", model)
    notes.add_itxt(_KEY + "target", target)
    opaque = image.getchannel("A").getextrema() == (255, 255)
    (image.convert("RGB") if opaque else image).save(buffer, "PNG", pnginfo=notes)
    return buffer.getvalue()
