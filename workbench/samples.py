"""What `--images` and `--labels` stand for: a list of files, each with a unique name."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from PIL import Image

from workbench.errors import InputError
from workbench.images import SUFFIXES, read_image
from workbench.tables import read_table


@dataclass(frozen=True)
class Sample:
    path: Path
    stem: str
    """The file's name in the run folder."""
    label: str | None = None
    target: str | None = None


def file_sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"'{path.name}' cannot be read ({error.strerror}).") from error


def check_unchanged(sample: Sample, sha256: str) -> None:
    if file_sha256(sample.path) != sha256:
        raise InputError(f"'{sample.path.name}' has changed since this run; choose another output folder.")


def find_samples(images: Path, suffixes: tuple[str, ...] = SUFFIXES, noun: str = "pictures") -> list[Sample]:
    """List a file, the files in a folder, or those in its `images` subfolder."""
    if images.is_file():
        return [Sample(images, images.stem)]
    if not images.is_dir():
        raise InputError(f"There is no file or folder at '{images}'.")
    paths = _files(images / "images", suffixes) or _files(images, suffixes)
    if not paths:
        raise InputError(f"The folder '{images}' holds no {noun} (subfolders are not searched).")
    # Names that differ only in case are one file on Windows and macOS.
    reserved = {path.stem.casefold() for path in paths}
    used: set[str] = set()
    samples = []
    for path in paths:
        stem = path.stem
        if stem.casefold() in used:
            stem = next(s for n in count(2) if (s := f"{path.stem}-{n}").casefold() not in reserved)
        used.add(stem.casefold())
        reserved.add(stem.casefold())
        samples.append(Sample(path, stem))
    return samples


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*")
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
    )


def first_picture(samples: list[Sample], max_side: int) -> Image.Image:
    """Return the first picture that can be read. If none can, say what is wrong with the last."""
    for sample in samples[:-1]:
        with suppress(InputError):
            return read_image(sample.path, max_side)
    return read_image(samples[-1].path, max_side)


def readable_samples(images: Path) -> list[Sample]:
    samples = find_samples(images)
    first_picture(samples, max_side=8)  # Nothing to read needs no model to be refused.
    return samples


def labels_in(images: Path) -> Path | None:
    """Return the folder's own `labels.csv`, if it has one."""
    return next((path for path in images.glob("*") if path.name.lower() == "labels.csv"), None)


def with_labels(samples: list[Sample], labels: Path) -> list[Sample]:
    """Give each sample its row of a `filename,label[,targeted_label]` table."""
    rows: dict[str, dict[str, str]] = {}
    for row in read_table(labels, "filename", "label"):
        if rows.setdefault(row["filename"], row) != row:
            raise InputError(f"'{labels.name}' has two different rows for '{row['filename']}'.")
    any_case = {name.casefold(): row for name, row in rows.items()}
    labelled = []
    for sample in samples:
        found = rows.get(sample.path.name) or any_case.get(sample.path.name.casefold())
        if not found or not found["label"]:
            raise InputError(f"'{labels.name}' has no label for '{sample.path.name}'.")
        labelled.append(replace(sample, label=found["label"], target=found.get("targeted_label") or None))
    return labelled
