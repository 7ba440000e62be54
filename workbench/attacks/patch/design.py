"""A patch's outline, and the picture that it starts from."""

from dataclasses import dataclass
from typing import Self

import torch
from PIL import Image, ImageChops, ImageDraw, ImageOps
from torch import Tensor
from torch.nn import functional as F

from workbench.attacks.settings import PatchSettings
from workbench.engine.placing import symmetrised
from workbench.errors import InputError
from workbench.images import read_image
from workbench.models.twin import to_image, to_levels


@dataclass(frozen=True)
class Design:
    outline: Image.Image
    picture: Tensor | None
    """1 x 3 x h x w levels, if the patch is to look like it."""
    freedom: float
    """How many levels a colour may move from the start."""
    symmetric: bool
    seed: int

    @classmethod
    def of(cls, settings: PatchSettings) -> Self:
        picture = _picture(settings)
        outline = picture.getchannel("A")
        if settings.shape == "circle":
            disc = Image.new("L", (8 * settings.size,) * 2)
            ImageDraw.Draw(disc).ellipse((0, 0, disc.width - 1, disc.height - 1), fill=255)
            outline = ImageChops.multiply(outline, disc.reduce(8))
        if settings.picture and settings.likeness:
            levels = to_levels(picture.convert("RGB"))[None].float()
            return cls(outline, levels, max(1, 255 * (1 - settings.likeness)), False, settings.seed)
        return cls(
            outline, None, 255, settings.symmetric and not settings.picture and settings.turn != "none", settings.seed
        )

    @property
    def is_free(self) -> bool:
        return self.picture is None

    def start(self, number: int) -> Tensor:
        """The picture, or else one of many blends of random colours."""
        if self.picture is not None:
            return self.picture
        blots = torch.rand(1, 3, 6, 6, generator=torch.Generator().manual_seed(1000 * self.seed + number))
        blend = F.interpolate(2 * blots - 0.5, self.outline.size[::-1], mode="bicubic").clamp(0, 1)
        return (255 * symmetrised(4 if self.symmetric else 1, blend)).round()

    @property
    def alpha(self) -> Tensor:
        return to_levels(self.outline.convert("RGB"))[:1] / 255

    def image(self, levels: Tensor) -> Image.Image:
        """The RGBA patch. What is transparent is white, for viewers that ignore alpha."""
        image = to_image(levels[0].cpu().masked_fill(self.alpha == 0, 255))
        image.putalpha(self.outline)
        return image


def _picture(settings: PatchSettings) -> Image.Image:
    square = (settings.size,) * 2
    if not settings.picture:
        return Image.new("RGBA", square, "white")
    if settings.shape != "auto":
        return ImageOps.fit(read_image(settings.picture, 2048), square, Image.Resampling.LANCZOS).convert("RGBA")
    picture = read_image(settings.picture, 2048, keep_alpha=True)
    if not (visible := picture.getbbox()):
        raise InputError(f"'{settings.picture.name}' is wholly transparent.")
    picture = picture.crop(visible)
    width, height = (max(2, round(side * settings.size / max(picture.size))) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.LANCZOS)
