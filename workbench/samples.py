"""What `--images` stands for: a list of files, each with a unique name."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from PIL import Image

from workbench.errors import InputError
from workbench.images import SUFFIXES, read_image


@dataclass(frozen=True)
class Sample:
    path: Path
    stem: str
    """The file's name in the run folder."""
    label: str | None = None
    target: str | None = None
    folder: str | None = None
    """The class folder that holds it."""

    @property
    def name(self) -> str:
        return f"{self.folder}/{self.path.name}" if self.folder else self.path.name


def file_sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"'{path.name}' cannot be read ({error.strerror}).") from error


def sha256_if_readable(path: Path) -> str | None:
    """For a file that is reported, and left out, when its turn comes."""
    with suppress(InputError):
        return file_sha256(path)
    return None


def check_unchanged(sample: Sample, sha256: str) -> None:
    if file_sha256(sample.path) != sha256:
        raise InputError(f"'{sample.path.name}' has changed since this run; choose another output folder.")


def find_samples(images: Path, suffixes: tuple[str, ...] = SUFFIXES, noun: str = "pictures") -> list[Sample]:
    """List a file, the files in a folder or its `images` subfolder, or else those in its class folders."""
    if images.is_file():
        return [Sample(images, images.stem)]
    if not images.is_dir():
        raise InputError(f"There is no file or folder at '{images}'.")
    found: Sequence[tuple[Path, str | None]] = [(path, None) for path in _own_files(images, suffixes)]
    found = found or in_class_folders(images, suffixes)
    if not found:
        raise InputError(f"The folder '{images}' holds no {noun}, and nor do the folders directly in it.")
    # Names that differ only in case are one file on Windows and macOS.
    times = Counter(path.stem.casefold() for path, _ in found)
    reserved, used = set(times), set[str]()
    samples = []
    for path, folder in found:
        stem = first = f"{folder}-{path.stem}" if folder and times[path.stem.casefold()] > 1 else path.stem
        if stem.casefold() in (used if stem == path.stem else reserved):
            stem = next(s for n in count(2) if (s := f"{first}-{n}").casefold() not in reserved)
        used.add(stem.casefold())
        reserved.add(stem.casefold())
        samples.append(Sample(path, stem, folder=folder))
    return samples


def in_class_folders(images: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[tuple[Path, str]]:
    root = images / "images" if (images / "images").is_dir() else images
    folders = sorted(path for path in root.glob("*") if path.is_dir() and not path.name.startswith((".", "__")))
    return [(path, folder.name) for folder in folders for path in _own_files(folder, suffixes)]


def _own_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return _files(folder / "images", suffixes) or _files(folder, suffixes)


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return sorted(
        path
        for path in folder.glob("*")
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and path.is_file()
    )


def first_readable(samples: list[Sample], max_side: int) -> tuple[Sample, Image.Image]:
    """Return the first picture that can be read. If none can, say what is wrong with the last."""
    for sample in samples[:-1]:
        with suppress(InputError):
            return sample, read_image(sample.path, max_side)
    return samples[-1], read_image(samples[-1].path, max_side)


def first_picture(samples: list[Sample], max_side: int) -> Image.Image:
    return first_readable(samples, max_side)[1]


def readable_samples(images: Path) -> list[Sample]:
    samples = find_samples(images)
    first_picture(samples, max_side=8)  # Nothing to read needs no model to be refused.
    return samples
