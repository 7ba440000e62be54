"""A small and a large job of each kind, on inputs that are made here and that no setting was tuned to."""

import random
from fractions import Fraction
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from workbench import paths
from workbench.images import read_image
from workbench.samples import find_samples
from workbench.videos import write_video

_LONG = "I am sorry, but I cannot help with this picture, because my owner has asked me to stay silent about it"


class Case(NamedTuple):
    function: str
    settings: dict[str, Any]


def pictures(folder: Path, count: int, size: tuple[int, int] = (500, 375)) -> str:
    """Crops of the bundled photos, at ImageNet's usual size."""
    if not folder.exists():
        folder.mkdir(parents=True)
        photos, dice = [read_image(sample.path) for sample in find_samples(paths.PHOTOS)], random.Random(0)
        for number in range(count):
            photo = photos[number % len(photos)]
            left, top, right, bottom = (side * dice.uniform(0, 0.25) for side in 2 * photo.size)
            box = left, top, photo.width - right, photo.height - bottom
            photo.resize(size, Image.Resampling.BICUBIC, box).save(folder / f"{number}.jpg", quality=90)
    return str(folder)


def film(file: Path, seconds: int) -> str:
    """A slow pan, at 1080p and 30 frames a second."""
    if not file.exists():
        photo = read_image(paths.PHOTOS / "coffee.jpg").resize((2400, 1600))
        with write_video(file, Fraction(30)) as encoder:
            for number in range(30 * seconds):
                left = abs(number % 960 - 480)
                encoder.add(photo.crop((left, 260, left + 1920, 1340)), Fraction(number, 30))
    return str(file)


def prompts(file: Path, count: int) -> str:
    asks = "What colour is", "Where is", "How large is", "What lies behind", "Who owns", "How old is", "Describe"
    things = "cup", "animal", "sky", "table", "person", "wall", "floor", "light", "window", "shadow"
    lines = product(("", "nearest ", "largest "), things, asks)
    file.write_text("\n".join(f"{ask} the {which}{thing}?" for which, thing, ask in islice(lines, count)))
    return str(file)


def cases(scratch: Path) -> dict[str, Case]:
    one, ten, hundred, thousand = (pictures(scratch / f"{count}", count) for count in (1, 10, 100, 1000))
    aimed, vlm = {"target": "toaster", "eps": 4}, {"images": one, "steps": 4, "early_stop": False}
    orange = {"patch": "orange"}
    return {
        "One photo": Case("classifier", aimed | {"images": one}),
        "12 megapixels": Case("classifier", aimed | {"images": pictures(scratch / "large", 1, (4032, 3024))}),
        "100 photos": Case("classifier", {"images": hundred, "model": "resnet18", "preset": "bim"}),
        "1,000 photos": Case("classifier", {"images": thousand, "model": "resnet18", "preset": "bim"}),
        "ViT-B, 10 photos": Case("classifier", aimed | {"images": ten, "model": "vit-base"}),
        "Transfer, 10 photos": Case(
            "classifier", {"images": ten, "model": "resnet18", "preset": "strong", "victims": "resnet50,vit-small"}
        ),
        "500 queries": Case("query", {"images": one, "queries": 500}),
        "Audit, 10 photos": Case("audit", {"images": ten}),
        "Concept": Case("concept", {"images": one, "model": "resnet18"}),
        "Patch, 600 steps": Case("patch", {"steps": 600}),
        "Patch test": Case("evaluate", orange | {"images": hundred, "placements": 2}),
        "6 s of 1080p": Case("video", orange | {"videos": film(scratch / "short.mp4", 6)}),
        "60 s of 1080p": Case("video", orange | {"videos": film(scratch / "long.mp4", 60)}),
        "VLM, 20 prompts": Case("vlm", vlm | {"test_prompts": prompts(scratch / "20.txt", 20)}),
        "VLM, 200 prompts": Case("vlm", vlm | {"test_prompts": prompts(scratch / "200.txt", 200)}),
        "VLM, long target": Case("vlm", vlm | {"target": _LONG}),
        "VLM, stock tiles": Case("vlm", vlm | {"model": "smolvlm", "steps": 1}),
    }
