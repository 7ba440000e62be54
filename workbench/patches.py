"""Patch files. Ours are PNGs that name their models and class; anyone else's picture works too."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from workbench import paths
from workbench.errors import InputError
from workbench.images import read_image

MAX_SIDE = 4096
_KEY = "workbench:"
_DIGEST, _MOST_DIGESTS = 10, 80_000


@dataclass(frozen=True)
class Patch:
    path: Path
    image: Image.Image
    """RGBA."""
    model: str | None
    target: str | None
    guessed: bool
    """The target comes from the file's name."""
    trained_on: frozenset[str]
    """How the SHA-256 of each training picture begins."""

    def has_seen(self, sha256: str) -> bool:
        return sha256[:_DIGEST] in self.trained_on

    @property
    def name(self) -> str:
        return self.path.parent.name if self.path.name == "patch.png" else self.path.stem


def bundled_patches() -> dict[str, Path]:
    return {path.stem: path for path in sorted(paths.PATCHES.glob("*.png"))}


def read_patch(given: str | Path) -> Patch:
    """Read a bundled patch by name, a run folder's, or a picture file."""
    bundled = bundled_patches()
    path = Path(given).expanduser().absolute()
    path = path / "patch.png" if path.is_dir() else path
    if not path.is_file():  # The user's own comes first.
        if str(given).lower() not in bundled:
            raise InputError(f"There is no patch at '{path}'; the bundled ones are {', '.join(bundled)}.")
        path = bundled[str(given).lower()]
    image = read_image(path, MAX_SIDE, keep_alpha=True)
    if not image.getbbox():
        raise InputError(f"'{path.name}' is wholly transparent.")
    with Image.open(path) as file:
        model, target, trained_on = (str(file.info.get(_KEY + name, "")) for name in ("model", "target", "trained-on"))
    # ImageNet-Patch names its files "<class index>-<class name>".
    numbered = None if target else re.fullmatch(r"(\d{1,3})-([a-z][a-z_ -]*)", path.stem.lower())
    target = f"{numbered[2]}#{numbered[1]}" if numbered else target
    return Patch(path, image, model or None, target or None, bool(numbered), frozenset(trained_on.split()))


def patch_bytes(image: Image.Image, model: str, target: str, trained_on: Iterable[str] = ()) -> bytes:
    """Encode an RGBA patch, leaving out an alpha that hides nothing."""
    notes, buffer = PngInfo(), io.BytesIO()
    notes.add_itxt(_KEY + "model", model)
    notes.add_itxt(_KEY + "target", target)
    notes.add_itxt(_KEY + "trained-on", " ".join(sorted(digest[:_DIGEST] for digest in trained_on)[:_MOST_DIGESTS]))
    opaque = image.getchannel("A").getextrema() == (255, 255)
    (image.convert("RGB") if opaque else image).save(buffer, "PNG", pnginfo=notes)
    return buffer.getvalue()
