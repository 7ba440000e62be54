"""The target written over the picture, as a starting point.

A vision-language model reads. Faint lettering does not fool it, but it puts the target among the
model's candidates, from where gradients need fewer steps.
"""

import math
import textwrap
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont, ImageOps
from torch import Tensor

from workbench.images import Size

_COPIES = 32
_FONT_SIZE = 64
_MARGIN = 10
_LINE = 16
_SIDE = 512


def _tile(text: str) -> Image.Image:
    font = ImageFont.load_default(_FONT_SIZE)
    lines = textwrap.fill(text, max(_LINE, round(2 * math.sqrt(len(text)))))
    style: dict[str, Any] = {"font": font, "stroke_width": 1}
    *_, right, bottom = ImageDraw.Draw(Image.new("L", (1, 1))).multiline_textbbox((0, 0), lines, **style)
    tile = Image.new("L", (int(right) + 2 * _MARGIN, int(bottom) + 2 * _MARGIN), 255)
    ImageDraw.Draw(tile).multiline_text((_MARGIN, _MARGIN // 2), lines, fill=0, **style)
    return tile


def written(text: str) -> Image.Image:
    """The text once, in black on a white square."""
    return ImageOps.pad(_tile(text), (_SIDE, _SIDE), Image.Resampling.BICUBIC, color=255).convert("RGB")


def lettering(text: str, size: Size) -> Tensor:
    """Return H x W values, from -1 on the letters to 1 between them."""
    tile = _tile(text)
    # The models stretch a picture to a square, so it is there that the letters must be in proportion.
    rows = max(1, round(math.sqrt(_COPIES * tile.width / tile.height)))
    columns = max(1, round(rows * tile.height / tile.width))
    sheet = Image.fromarray(np.tile(np.asarray(tile), (rows, columns))).resize(size[::-1], Image.Resampling.BICUBIC)
    return torch.from_numpy(np.array(sheet)) / 127.5 - 1
