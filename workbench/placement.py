"""Where a patch lies in a model's input, and pasting it there with Pillow."""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

_DISTANCE = 3
"""From the camera to a tilted patch, in sides of the patch."""


@dataclass(frozen=True)
class Pose:
    """The patch is resized to `width` by `height`. `matrix` then takes its coordinates to the frame's."""

    width: int
    height: int
    matrix: np.ndarray

    @classmethod
    def centred(cls, shape: tuple[int, int], side: float, angle: float, lean: tuple[float, float] = (0, 0)) -> Self:
        """Around the origin: a patch of `shape`, with a longer side of `side`, turned clockwise and leaning."""
        width, height = (max(1, round(length * side / max(shape))) for length in shape)
        (cos, sin), (cos_x, sin_x), (cos_y, sin_y) = (
            (round(math.cos(math.radians(a)), 12), round(math.sin(math.radians(a)), 12)) for a in (angle, *lean)
        )
        far = _DISTANCE * max(width, height)
        leaning = [[cos_y, sin_x * sin_y, 0], [0, cos_x, 0], [-sin_y / far, sin_x * cos_y / far, 1]]
        turning = [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
        return cls(width, height, np.array(leaning) @ turning @ _shift(-width / 2, -height / 2))

    @property
    def box(self) -> tuple[int, int, int, int]:
        """The whole pixels that hold the patch: left, top, right, bottom."""
        low, high = self._extent()
        return (*(math.floor(v + 1e-6) for v in low), *(math.ceil(v - 1e-6) for v in high))

    def _extent(self) -> tuple[np.ndarray, np.ndarray]:
        corners = self.matrix @ [[0, self.width, 0, self.width], [0, 0, self.height, self.height], [1, 1, 1, 1]]
        points = corners[:2] / corners[2]
        return points.min(1), points.max(1)

    def around(self, x: float, y: float) -> Self:
        """Move the middle of the patch to a point, or as near as puts its edges on whole pixels."""
        low, high = self._extent()
        shift = np.round(np.array([x, y]) - (high - low) / 2) - low
        return type(self)(self.width, self.height, _shift(*shift) @ self.matrix)

    def within(self, frame: tuple[int, int], x: float, y: float) -> Self:
        """Move into a frame, from touching its left and top (0) to touching its right and bottom (1)."""
        low, high = self._extent()
        room = np.floor(frame - (high - low) + 1e-6)
        return self.around(*(np.round(room * (x, y)) + (high - low) / 2))

    @property
    def on_the_grid(self) -> bool:
        """Whether the patch's pixels land on the frame's, so that nothing is interpolated."""
        return bool(np.allclose(self.matrix, self.matrix.round(), rtol=0, atol=1e-6))


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


class Placement(NamedTuple):
    """A pose that fits frames of any size."""

    side: int
    angle: float = 0
    x: float = 0.5
    y: float = 0.5
    lean: tuple[float, float] = (0, 0)

    def pose(self, shape: tuple[int, int], frame: tuple[int, int]) -> Pose:
        return Pose.centred(shape, self.side, self.angle, self.lean).within(frame, self.x, self.y)


@dataclass(frozen=True)
class Protocol:
    """The placements that a patch must work in."""

    side: int
    scales: tuple[float, float]
    turn: str
    tilt: float
    camera: bool

    def draw(self, dice: random.Random, skew: float = 1) -> Placement:
        """With a `skew` above 1, small sizes come up more often than the protocol has them."""
        low, high = self.scales
        side = max(1, round(self.side * (low + (high - low) * dice.random() ** skew)))
        angle = {"none": 0, "quarter": 90 * dice.randrange(4), "any": dice.uniform(0, 360)}[self.turn]
        lean = self.tilt * dice.uniform(-1, 1), self.tilt * dice.uniform(-1, 1)
        return Placement(side, angle, dice.random(), dice.random(), lean)


def paste(patch: Image.Image, frame: Image.Image, pose: Pose) -> Image.Image:
    """Return a copy of `frame` with an RGBA patch on it."""
    # A clear border gives the edges something to fade into.
    resized = patch.resize((pose.width, pose.height), Image.Resampling.BILINEAR)
    resized = resized.crop((-1, -1, pose.width + 1, pose.height + 1))
    left, top, right, bottom = pose.box
    back = _shift(1, 1) @ np.linalg.inv(pose.matrix) @ _shift(left, top)
    resample = Image.Resampling.NEAREST if pose.on_the_grid else Image.Resampling.BILINEAR
    coefficients = (back / back[2, 2]).flatten()[:8].tolist()
    warped = resized.transform((right - left, bottom - top), Image.Transform.PERSPECTIVE, coefficients, resample)
    result = frame.copy()
    result.paste(warped, (left, top), warped)
    return result
