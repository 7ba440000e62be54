"""Files on their way between the browser and a run. Run folders themselves are never served."""

import hashlib
import shutil
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, count
from pathlib import Path

import gradio as gr
from gradio.utils import get_upload_folder

_MOST_ZIPPED = 500 * 2**20
_SCRATCH = tempfile.TemporaryDirectory(prefix="workbench-")


def scratch_file(name: str) -> Path:
    """A new place for a file that Gradio may serve."""
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name)) / name


def is_upload(path: Path) -> bool:
    return path.is_relative_to(_SCRATCH.name) or path.is_relative_to(get_upload_folder())


def served(file: Path, name: str) -> Path:
    return _copy(file, name, file.stat().st_mtime_ns)


def zipped(folder: Path) -> gr.DownloadButton:
    """A button for the whole folder. One that would keep the result waiting stays on the disk."""
    sizes = accumulate(file.stat().st_size for file in folder.rglob("*"))
    if any(size > _MOST_ZIPPED for size in sizes):
        return gr.DownloadButton(f"Too large to zip: see {folder.name}", None, interactive=False)
    return gr.DownloadButton("Whole run (zip)", _copy(folder, folder.name, folder.stat().st_mtime_ns), interactive=True)


@lru_cache(maxsize=4096)
def _copy(source: Path, name: str, _changed: int) -> Path:
    """Made once, however often the page is reloaded."""
    if source.is_dir():
        return Path(shutil.make_archive(str(scratch_file(name)), "zip", source))
    return shutil.copyfile(source, scratch_file(name))


def gathered(uploads: Sequence[str], name: str) -> Path:
    """Gradio keeps each upload in a folder of its own: bring them into one."""
    # The same uploads give the same folder, so that a job on them can go on after a crash.
    folder = Path(_SCRATCH.name, hashlib.sha256(repr((name, sorted(uploads))).encode()).hexdigest(), name)
    if folder.exists():
        return folder
    filling = scratch_file(name)
    filling.mkdir()
    for upload in map(Path, uploads):
        names = (filling / f"{upload.stem}{f'-{n}' * (n > 1)}{upload.suffix}" for n in count(1))
        shutil.copyfile(upload, next(name for name in names if not name.exists()))
    folder.parent.mkdir(exist_ok=True)
    return filling.rename(folder)
