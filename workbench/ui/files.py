"""Files on their way between the browser and a run. Run folders themselves are never served."""

import shutil
import tempfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path

_SCRATCH = tempfile.TemporaryDirectory(prefix="workbench-")


def scratch_file(name: str) -> Path:
    """A new place for a file that Gradio may serve."""
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name)) / name


def served(file: Path, name: str) -> Path:
    return shutil.copyfile(file, scratch_file(name))


def gathered(uploads: Sequence[str], name: str) -> Path:
    """Gradio keeps each upload in a folder of its own: bring them into one."""
    folder = scratch_file(name)
    folder.mkdir()
    for upload in map(Path, uploads):
        names = (folder / f"{upload.stem}{f'-{n}' * (n > 1)}{upload.suffix}" for n in count(1))
        shutil.copyfile(upload, next(name for name in names if not name.exists()))
    return folder
