"""Drawn textures, as concepts that need no download.

A probe learns whatever its pictures share, so these share little but their pattern: it is bent, forked, worn,
coloured, lit and focused differently in each, as it is on fur, cloth and paint.
"""

import zlib
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 256
Dice = np.random.Generator
Pattern = Callable[[np.ndarray, np.ndarray, Dice], np.ndarray]
"""From two coordinates, in periods, to a field that is positive on the figure and negative on the ground."""


def _noise(dice: Dice, down: float, across: float | None = None) -> np.ndarray:
    """Smooth, with about this many bumps along each side."""
    grid = dice.standard_normal((max(2, round(down)), max(2, round(across or down))), dtype=np.float32)
    return np.asarray(Image.fromarray(grid).resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def _coordinates(dice: Dice) -> tuple[np.ndarray, np.ndarray]:
    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32) / SIDE - 0.5
    angle = dice.uniform(0, np.pi) if dice.random() < 0.5 else dice.normal(0, 0.25) + np.pi / 2 * (dice.random() < 0.3)
    periods, bend = np.exp(dice.uniform(np.log(4), np.log(20))), dice.uniform(0, 0.05)
    depth = 1 + dice.uniform(-0.5, 0.5) * x + dice.uniform(-0.5, 0.5) * y
    u, v = (x * np.cos(angle) + y * np.sin(angle)) / depth, (y * np.cos(angle) - x * np.sin(angle)) / depth
    return periods * (u + bend * _noise(dice, 3)), periods * (v + bend * _noise(dice, 3))


def _striped(u: np.ndarray, v: np.ndarray, dice: Dice) -> np.ndarray:
    wild = dice.uniform(0.3, 1) * (dice.random() < 0.8)
    phase = 2 * np.pi * (u + wild * (0.4 * _noise(dice, 4) + 0.1 * _noise(dice, 9)))
    for _ in range(dice.integers(0, 1 + round(7 * wild))):  # Each turn of the phase forks a stripe.
        place = tuple(dice.integers(0, SIDE, 2))
        phase = phase + dice.choice([-1, 1]) * np.arctan2(v - v[place], u - u[place])
    return np.asarray(np.sin(phase) - dice.uniform(-0.2, 0.6) + 0.35 * wild * _noise(dice, 7))


def _dotted(u: np.ndarray, v: np.ndarray, dice: Dice) -> np.ndarray:
    u = u + 0.5 * np.floor(v) * (dice.random() < 0.6)
    cell = np.floor(u).astype(int) % 64, np.floor(v).astype(int) % 64
    across, down, size = dice.uniform(0, 0.15) * dice.uniform(-1, 1, (3, 64, 64))[:, *cell]
    return np.asarray(
        6 * (dice.uniform(0.14, 0.32) * (1 + 2 * size) - np.hypot(u % 1 - 0.5 + across, v % 1 - 0.5 + down))
    )


def _chequered(u: np.ndarray, v: np.ndarray, dice: Dice) -> np.ndarray:
    first, second = (np.tanh(6 * np.sin(1.3 * np.pi * along)) for along in (u, v))
    return np.asarray(first * second if dice.random() < 0.7 else 0.2 * (first + second))  # Chessboard or gingham.


def _zigzag(u: np.ndarray, v: np.ndarray, dice: Dice) -> np.ndarray:
    teeth = dice.uniform(0.3, 0.8)
    return np.asarray(np.sin(2 * np.pi * (u + dice.uniform(0.6, 1.4) * np.abs(v * teeth % 1 - 0.5) / teeth)))


PATTERNS: dict[str, Pattern] = {"striped": _striped, "dotted": _dotted, "chequered": _chequered, "zigzag": _zigzag}


def _colours(dice: Dice) -> tuple[np.ndarray, np.ndarray]:
    kind, dark, light = dice.random(), dice.uniform(0, 0.18) + dice.uniform(0, 0.06, 3), dice.uniform(0.65, 1)
    if kind < 0.4:
        return dark, light * (1 - dice.uniform(0, 0.15) * np.array([0, 0.5, 1]))
    if kind < 0.65:  # Tan, as on many animals.
        return dark, light * np.array([1, dice.uniform(0.5, 0.8), dice.uniform(0.1, 0.5)])
    first, second = dice.uniform(0, 0.5, 3), dice.uniform(0.35, 1, 3)
    return (first, second) if kind < 0.85 else (second, first)


def _finished(colours: np.ndarray, dice: Dice) -> Image.Image:
    light = np.exp(dice.uniform(0, 0.3) * _noise(dice, 3) + dice.uniform(0, 0.08) * _noise(dice, 12))
    grain = dice.uniform(0, 0.07) * _noise(dice, dice.uniform(40, 200), dice.uniform(40, 200))
    picture = Image.fromarray((255 * ((colours + grain[..., None]) * light[..., None]).clip(0, 1)).astype(np.uint8))
    return picture.filter(ImageFilter.GaussianBlur(dice.uniform(0, 1.1) ** 2))


def _dice(name: str, number: int) -> Dice:
    return np.random.default_rng([zlib.crc32(name.encode()), number])


def texture(name: str, number: int) -> Image.Image:
    dice = _dice(name, number)
    field = PATTERNS[name](*_coordinates(dice), dice)
    hair = dice.uniform(0, 0.35) * (dice.random() < 0.6) * _noise(dice, *dice.permutation([30, 170]))
    figure = (0.5 + 0.5 * np.tanh(dice.uniform(3, 10) * (field + hair)))[..., None]
    dark, light = _colours(dice)
    light = light + (0.9 - light) * (dice.uniform(0, 0.6) * _noise(dice, 3)).clip(0, 1)[..., None]
    return _finished(figure * dark + (1 - figure) * light, dice)


def clutter(number: int) -> Image.Image:
    """Heaped shapes with no pattern, finished as the textures are, so that being drawn tells a probe nothing."""
    dice = _dice("clutter", number)
    palette = np.concatenate([_colours(dice), dice.uniform(0, 1, (dice.integers(0, 5), 3))])
    picture = Image.new("RGB", (SIDE, SIDE), "grey")
    draw = ImageDraw.Draw(picture)
    for size in sorted(SIDE * dice.uniform(0.15, 1, dice.integers(5, 60)) ** 3, reverse=True):
        colour = (255 * (dice.choice(palette) + dice.normal(0, 0.08))).clip(0, 255).astype(int)
        corners = dice.uniform(0, SIDE, 2) + size * dice.normal(0, 0.6, (dice.integers(3, 7), 2))
        draw.polygon(corners.ravel().tolist(), tuple(colour))
    return _finished(np.asarray(picture) / 255, dice)
