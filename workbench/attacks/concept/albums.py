"""The pictures that a probe learns from: a folder's, or drawn ones."""

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from workbench import paths, textures
from workbench.errors import InputError, did_you_mean
from workbench.images import read_image
from workbench.samples import file_sha256, find_samples, sha256_if_readable

_SIDE = 512
_IN_DTD = {"zigzag": "zigzagged"}


class Picture(NamedTuple):
    key: str
    """Stands for its contents."""
    open: Callable[[], Image.Image]


@dataclass(frozen=True)
class Album:
    name: str
    pictures: list[Picture]
    """In an order that is random, but for the seed."""

    @property
    def keys(self) -> list[str]:
        return [picture.key for picture in self.pictures]


def concept_album(name: str, library: Path | None, count: int, seed: int, taken: Collection[str]) -> Album:
    """A name means the library's folder if there is one, else a drawn texture, else a folder."""
    shelves = {sample.folder.casefold(): sample for sample in find_samples(library) if sample.folder} if library else {}
    if library and not shelves:
        raise InputError(f"The library '{library}' has no folder for each concept.")
    if sample := shelves.get(name.casefold()) or shelves.get(_IN_DTD.get(name.casefold(), "")):
        return folder_album(sample.path.parent, count, seed, taken, sample.folder)
    if (drawn := name.casefold()) in textures.PATTERNS:
        numbers = range(seed * count, (seed + 1) * count)
        return Album(
            drawn, [Picture(f"{drawn} {n} {_drawing()}", partial(textures.texture, drawn, n)) for n in numbers]
        )
    if not (folder := Path(name[:255]).expanduser()).is_dir():
        known = [*textures.PATTERNS, *shelves]
        near = did_you_mean(name, known).removesuffix(".") or f"; the drawn ones are {', '.join(textures.PATTERNS)}."
        raise InputError(f"'{name}' is neither a folder nor a concept{near}")
    if len(kinds := {sample.folder for sample in find_samples(folder)}) > 1:
        raise InputError(
            f"'{name}' has a folder for each of {len(kinds)} concepts; give it as the library, and name one of them."
        )
    return folder_album(folder, count, seed, taken)


def folder_album(folder: Path, count: int, seed: int, taken: Collection[str], name: str | None = None) -> Album:
    """Copies of a file count once, and the files with a SHA-256 in `taken` not at all."""
    samples, pictures = find_samples(folder), dict[str, Picture]()
    for sample in random.Random(seed).sample(samples, len(samples)):
        if len(pictures) == count:
            break
        if (key := sha256_if_readable(sample.path) or str(sample.path)) not in taken:
            pictures[key] = Picture(key, partial(read_image, sample.path, _SIDE))
    return Album(name or folder.absolute().name, list(pictures.values()))


def ordinary_album(count: int, seed: int) -> Album:
    """Two crops of the bundled photos for each picture of clutter."""
    photos = [sample.path for sample in find_samples(paths.PHOTOS)]
    pictures = [
        Picture(f"crop {n} {_drawing()}", partial(_crop, photos[n % len(photos)], n))
        if n % 3
        else Picture(f"clutter {n} {_drawing()}", partial(textures.clutter, n))
        for n in range(seed * count, (seed + 1) * count)
    ]
    return Album("ordinary", pictures)


def _crop(photo: Path, number: int) -> Image.Image:
    picture, dice = read_image(photo), random.Random(number)
    side = min(picture.size) * dice.uniform(0.25, 0.9)
    left, top = (dice.uniform(0, length - side) for length in picture.size)
    crop = picture.resize((textures.SIDE,) * 2, Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    bands = crop.split()
    return Image.merge("RGB", dice.sample(bands, 3) if dice.random() < 0.5 else bands).rotate(90 * dice.randrange(4))


@cache
def _drawing() -> str:
    """Changes with the code that draws, so that no cache outlives it."""
    return "".join(file_sha256(Path(source))[:12] for source in (textures.__file__, __file__))
