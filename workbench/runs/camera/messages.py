"""What the page and the viewer's process say to each other."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

MAX_SIDE = 1920


class Lens(NamedTuple):
    """What a stream is seen through."""

    model: str
    target: str | None
    patch: Path | None


class Held(BaseModel, allow_inf_nan=False):
    """A virtual patch, in the model's input: its middle as shares of that, and its longer side in pixels."""

    x: float = Field(ge=-1, le=2)
    y: float = Field(ge=-1, le=2)
    side: float = Field(ge=1, le=1024)
    angle: float = Field(ge=-360, le=360)
    compare: bool = True
    """Classify the frame without the patch too."""


class Look(NamedTuple):
    lens: Lens
    jpeg: bytes
    held: Held | None
