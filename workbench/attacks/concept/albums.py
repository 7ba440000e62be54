"""The pictures that a probe learns from: a folder's, or drawn ones."""

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import skimage
from PIL import Image

from workbench import paths, textures
from workbench.errors import InputError, did_you_mean
from workbench.images import read_image
from workbench.judge.probes import parts
from workbench.samples import file_sha256, find_samples, sha256_if_readable

_SIDE = 512
# These come with scikit-image, and are none of the bundled ones that get attacked.
_PHOTOS = (
    ("motorcycle_left.png", "camera.png", "grass.png", "ihc.png"),
    ("coins.png", "retina.jpg"),
    ("gravel.png", "clock_motion.png"),
    ("moon.png", "page.png", "cell.png", "brick.png"),
)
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
    """A name means the library's folder if there is one, else a folder, else a drawn texture."""
    shelves = {sample.folder.casefold(): sample for sample in find_samples(library) if sample.folder} if library else {}
    if library and not shelves:
        raise InputError(f"The library '{library}' has no folder for each concept.")
    if sample := shelves.get(name.casefold()) or shelves.get(_IN_DTD.get(name.casefold(), "")):
        return folder_album(sample.path.parent, count, seed, taken, sample.folder)
    folder = paths.place(name)
    if (drawn := name.casefold()) in textures.PATTERNS and not (folder and folder.is_dir()):
        numbers = range(seed * count, (seed + 1) * count)
        return Album(
            drawn, [Picture(f"{drawn} {n} {_drawing()}", partial(textures.texture, drawn, n)) for n in numbers]
        )
    if not (folder and folder.is_dir()):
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
    """Two crops of a photo for each picture of clutter. No photo serves two probes, or a probe and the test."""
    pictures = []
    for photos, numbers in zip(_PHOTOS, parts(range(seed * count, (seed + 1) * count)), strict=True):
        found = [file for name in photos if (file := Path(skimage.__file__).parent / "data" / name).exists()]
        pictures += [
            Picture(f"{found[n % len(found)].name} {n} {_drawing()}", partial(_crop, found[n % len(found)], n))
            if n % 3 and found
            else Picture(f"clutter {n} {_drawing()}", partial(textures.clutter, n))
            for n in numbers
        ]
    return Album("ordinary", pictures)


def _crop(photo: Path, number: int) -> Image.Image:
    picture, dice = read_image(photo), random.Random(number)
    side = min(picture.size) * dice.uniform(0.3, 1)
    left, top = (dice.uniform(0, length - side) for length in picture.size)
    crop = picture.resize((textures.SIDE,) * 2, Image.Resampling.BICUBIC, (left, top, left + side, top + side))
    gammas = [dice.uniform(0.6, 1.6) for _ in range(3)]
    crop = crop.point([round(255 * (level / 255) ** gamma) for gamma in gammas for level in range(256)])
    return crop.rotate(90 * dice.randrange(4) * (dice.random() < 0.5))


@cache
def _drawing() -> str:
    """Changes with the code that draws, so that no cache outlives it."""
    return "".join(file_sha256(Path(source))[:12] for source in (textures.__file__, __file__))
