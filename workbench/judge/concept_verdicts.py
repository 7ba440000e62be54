"""What the judge of a concept attack finds. These models are part of the run folder's format, and need no torch.

A shift is the adversarial image's score less the clean one's. Unless it is called raw, it is in spreads: standard
deviations of ordinary clean pictures' scores along the same direction.
"""

from pydantic import BaseModel

MAIN, BASELINE, OPPOSITE = "main", "bim", "opposite"
OBJECT = 0.4
"""The object is where Grad-CAM has at least this share of its peak."""
Grid = list[list[float]]


class Accuracy(BaseModel):
    """Of the attacked probe, on pictures that no probe was trained on."""

    hits: int
    present: int
    false_alarms: int
    absent: int


class Shifts(BaseModel):
    attacked: float
    independent: float
    """The mean over the independent probes."""
    random: float
    """The root mean square over random directions."""
    raw_attacked: float
    raw_independent: float
    by_concept: dict[str, float]
    on_object: float | None
    """The share of the perturbation's energy that lies on the object."""
    drift: list[float]
    """At each layer, how far the mean activations moved, as a share of their clean length."""


class Waypoint(BaseModel):
    step: int
    score: float
    place: tuple[float, float]
    """On the first two principal components of the test pictures."""


class Detail(BaseModel):
    """For the image that the figures show. The grids lie over the model's input."""

    heat_before: Grid
    heat_after: Grid
    path: list[Waypoint]
    window: tuple[float, float, float, float]
    attention: Grid | None
