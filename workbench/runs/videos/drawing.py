"""One frame of the output: the picture, and the top five beside it."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from workbench.judge.verdicts import Guess
from workbench.placement import Pose, paste
from workbench.runs.wording import percent

_PAPER, _INK, _FAINT, _TRACK, _PLAIN, _ACCENT = "#0f172a", "#f1f5f9", "#94a3b8", "#273349", "#8a94a6", "#818cf8"
_LEAST_HEIGHT = 360
_LINES = 29
"""The panel's height, in lines of text."""

Window = tuple[float, float, float, float]


def shown_picture(frame: Image.Image, max_side: int) -> Image.Image:
    scale = min(max_side / max(frame.size), max(1, _LEAST_HEIGHT / frame.height))
    width, height = (max(2, 2 * round(side * scale / 2)) for side in frame.size)
    return frame.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)


def with_patch(
    picture: Image.Image, patch: Image.Image, pose: Pose, frame: tuple[int, int], window: Window
) -> Image.Image:
    """Draw the patch where it lies in the model's input, which is `window` of the picture."""
    left, top, right, bottom = (share * side for share, side in zip(window, picture.size * 2, strict=True))
    across, down = (right - left) / frame[0], (bottom - top) / frame[1]
    return paste(
        patch, picture, Pose(pose.width, pose.height, [[across, 0, left], [0, down, top], [0, 0, 1]] @ pose.matrix)
    )


def with_charts(
    picture: Image.Image, window: Window, charts: Sequence[tuple[str, list[Guess]]], target: int | None
) -> Image.Image:
    height = max(picture.height, _LEAST_HEIGHT)
    line = min(height, max(picture.width, _LEAST_HEIGHT) * 5 // 4) // (_LINES if len(charts) > 1 else _LINES * 2 // 3)
    canvas = Image.new("RGB", (picture.width + 20 * line, height), _PAPER)
    offset = (height - picture.height) // 2
    canvas.paste(picture, (0, offset))
    draw = ImageDraw.Draw(canvas)
    left, top, right, bottom = (min(1, max(0, s)) * (n - 1) for s, n in zip(window, picture.size * 2, strict=True))
    draw.rectangle((left, offset + top, right, offset + bottom), outline=_INK)

    def write(text: str, x: float, y: float, colour: str, from_the_right: bool = False) -> None:
        mask = _lettering(text, line)
        canvas.paste(colour, (round(x - from_the_right * mask.width), round(y)), mask)

    start, end, y = picture.width + 1.5 * line, canvas.width - 1.5 * line, 1.0 * line
    for title, guesses in charts:
        write(title, start, y, _FAINT)
        y += 1.8 * line
        for guess in guesses:
            write(guess.name, start, y, _INK)
            write(percent(round(guess.probability, 3)), end, y, _INK, from_the_right=True)
            marked = guess.index == (guesses[0].index if target is None else target)
            for share, colour in ((1, _TRACK), (guess.probability, _ACCENT if marked else _PLAIN)):
                draw.rectangle((start, y + 1.35 * line, start + share * (end - start), y + 1.75 * line), colour)
            y += 2.25 * line
        y += 0.8 * line
    return canvas


@lru_cache(maxsize=2048)
def _lettering(text: str, size: int) -> Image.Image:
    """Most text returns frame after frame, and drawing it is the slowest part of a chart."""
    font = _font(size)
    while font.getlength(text) > 13 * size:
        text = text[:-2] + "…"
    mask = Image.new("L", (round(font.getlength(text)) + 1, round(1.3 * size)))
    ImageDraw.Draw(mask).text((0, 0), " ".join(text.split()), 255, font)
    return mask


@lru_cache(maxsize=4)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf", size)
