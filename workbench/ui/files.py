"""Files on their way between the browser and a run. Run folders themselves are never served."""

import hashlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, count
from pathlib import Path

import gradio as gr
from gradio.context import LocalContext
from gradio.utils import get_upload_folder

OWN = "own"
"""In Gradio's cache, the folder that has a folder for each visitor."""
_MOST_ZIPPED = 500 * 2**20


def visitor() -> str:
    """Whose request is being handled. A server that is not hosted has only its user."""
    return getattr(getattr(LocalContext.request.get(None), "state", None), "visitor", "user")


def origin() -> str:
    """The address that the request came from."""
    return getattr(getattr(LocalContext.request.get(None), "client", None), "host", "")


def cache() -> Path:
    return Path(get_upload_folder())


def own_folder() -> Path:
    return cache() / OWN / visitor()


def scratch_file(name: str) -> Path:
    """A new place for a file that Gradio may serve, to this visitor alone."""
    own_folder().mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=own_folder())) / name


def is_upload(path: Path) -> bool:
    return path.is_relative_to(cache())


def made_once(place: Path, fill: Callable[[Path], object]) -> Path:
    """`place` lies alone in a folder, which appears whole."""
    if not place.exists():
        place.parent.parent.mkdir(parents=True, exist_ok=True)
        filling = Path(tempfile.mkdtemp(dir=place.parent.parent))
        try:
            fill(filling / place.name)
            with suppress(OSError):  # Another request was first.
                filling.rename(place.parent)
        finally:
            shutil.rmtree(filling, ignore_errors=True)
    os.utime(place.parent)  # It is in use, and so not due to expire.
    return place


def place_for(folder: Path, name: str, *contents: object) -> Path:
    return folder / hashlib.sha256(repr((name, contents)).encode()).hexdigest()[:32] / name


def served(file: Path, name: str) -> Path:
    return made_once(place_for(own_folder(), name, file, file.stat().st_mtime_ns), lambda to: shutil.copyfile(file, to))


def archive(folder: Path) -> Path | None:
    """A zip of the whole folder. One that would keep the result waiting is not made."""

    def fill(target: Path) -> None:
        with zipfile.ZipFile(target, "w", strict_timestamps=False) as packed:
            for file in sorted(folder.rglob("[!.]*")):
                kind = zipfile.ZIP_DEFLATED if file.suffix in (".json", ".csv", ".html") else zipfile.ZIP_STORED
                with suppress(FileNotFoundError):
                    packed.write(file, file.relative_to(folder), kind)

    if any(size > _MOST_ZIPPED for size in accumulate(file.stat().st_size for file in folder.rglob("[!.]*"))):
        return None
    return made_once(place_for(own_folder(), f"{folder.name}.zip", folder, folder.stat().st_mtime_ns), fill)


def zipped(folder: Path) -> gr.DownloadButton:
    if file := archive(folder):
        return gr.DownloadButton("Whole run (zip)", file, interactive=True)
    return gr.DownloadButton(f"Too large to zip: see {folder.name}", None, interactive=False)


def gathered(uploads: Sequence[str], name: str) -> Path:
    """Gradio keeps each upload in a folder of its own: bring them into one, the same for the same uploads."""

    def fill(folder: Path) -> None:
        folder.mkdir()
        for upload in map(Path, dict.fromkeys(uploads)):
            names = (folder / f"{upload.stem}{f'-{n}' * (n > 1)}{upload.suffix}" for n in count(1))
            link(upload, next(name for name in names if not name.exists()))

    return made_once(place_for(own_folder(), name, sorted(uploads)), fill)


def link(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
