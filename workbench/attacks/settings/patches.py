"""Settings for training, testing, filming and printing a patch."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from workbench import paths
from workbench.attacks.settings.base import (
    FullPath,
    MapSettings,
    Options,
    Precision,
    Target,
    Text,
    TimeLimit,
    model_field,
    preset_field,
)
from workbench.attacks.settings.own_model import OwnModelSettings

_PATCH = "A patch: a picture file, the run folder that trained it, or the name of a bundled one."
_OWN_MODEL = "By default, the one that the patch was trained for."
_OWN_TARGET = "The class that the patch aims at. By default, the one that it was trained for."


class SceneSettings(OwnModelSettings):
    """How a patch is laid on pictures, in training and in testing."""

    preset: str = preset_field("standard")
    scale_min: float = Field(0.7, ge=0.1, le=4, description="The patch is placed at no less than this times its size.")
    scale_max: float = Field(1.2, ge=0.1, le=4, description="And at no more than this times its size.")
    turn: Literal["none", "quarter", "any"] = Field(
        "quarter", description="Keep the patch upright, turn it by multiples of 90°, or turn it by any angle."
    )
    tilt: float = Field(0, ge=0, le=60, description="The most degrees that the patch leans away from the camera.")
    camera: bool = Field(False, description="Add the effects of a printer, lighting, blur, noise and compression.")
    placements: int | None = Field(
        None, ge=1, le=1000, description="Placements on each test picture. By default 10, or enough for 100 in all."
    )
    sweep_trials: int = Field(
        0, ge=0, le=1000, description="Placements at each size, angle and position in the breakdown; 0 leaves it out."
    )

    @model_validator(mode="after")
    def _scales_in_order(self) -> Self:
        if self.scale_min > self.scale_max:
            raise ValueError("The setting 'scale_min' must not be above 'scale_max'")
        return self


class PatchSettings(SceneSettings, MapSettings):
    """Train a patch that makes a classifier choose one class, wherever it is placed."""

    kind = "patch"

    images: FullPath = Field(paths.PHOTOS, description="A folder of backgrounds. By default, the bundled photos.")
    test_images: FullPath | None = Field(
        None, description="The pictures to judge on. By default, some of the backgrounds, which are held out."
    )
    model: Text = model_field("resnet18", "Several, with commas between, share one patch.")
    target: Target = Field("orange", description="The class to force, by index or name.")
    size: int = Field(80, ge=4, le=1024, description="The patch's longer side, in pixels of the model's input.")
    shape: Literal["auto", "square", "circle"] = Field(
        "auto", description="auto is the picture's own outline, from its alpha; with no picture, a square."
    )
    picture: FullPath | None = Field(None, description="A picture for the patch to look like.")
    likeness: float = Field(
        0.6, ge=0, lt=1, description="How recognisable the picture stays: each colour moves by at most 1 minus this."
    )
    symmetric: bool = Field(False, description="Look the same upside down, and so learn sooner. Not with a picture.")
    steps: int = Field(2000, ge=1, le=1_000_000, description="The most steps to take.")
    batch_size: int = Field(4, ge=1, le=1024, description="Placements in each step, for each model.")
    learning_rate: float = Field(0.2, gt=0, le=1, description="Adam's first step, as a share of a colour's range.")
    warm_up: float = Field(
        0, ge=0, le=1, description="The share of the steps that show a CNN only the patch's surroundings, for speed."
    )
    starts: int = Field(1, ge=1, le=100, description="Random starts that share the first half of the warm-up, at most.")
    hard_backgrounds: bool = Field(False, description="After the warm-up, dwell on the backgrounds that resist.")
    smoothness: float = Field(0, ge=0, le=100, description="The weight of the patch's total variation.")
    printability: float = Field(0, ge=0, le=100, description="The weight of its distance from printable colours.")
    early_stop: bool = Field(True, description="Stop once the patch hardly ever fails, or has ceased to improve.")
    time_limit: TimeLimit = None
    precision: Precision = "auto"


class EvaluateSettings(SceneSettings):
    """Test a patch on a folder of pictures, beside a patch of noise. Given a folder, this is evaluate-images."""

    kind = "evaluate"
    positional = "patch"

    patch: Text = Field(min_length=1, description=_PATCH)
    images: FullPath = Field(paths.PHOTOS, description="A picture, or a folder of pictures.")
    model: Text | None = model_field(None, f"Several may have commas between. {_OWN_MODEL}")
    target: Target = Field(None, description=_OWN_TARGET)
    size: int | None = Field(
        None, ge=4, le=1024, description="The patch's longer side, in pixels of the model's input. By default its own."
    )


class VideoSettings(OwnModelSettings):
    """Classify each frame of a video, with or without a virtual patch, and draw the top five beside it."""

    kind = "video"
    positional = "videos"

    videos: FullPath = Field(description="An mp4, mov or avi file, or a folder of them.")
    patch: Text | None = Field(None, description=f"{_PATCH} Without one, the video is classified as it is.")
    model: str | None = model_field(None, _OWN_MODEL)
    target: Target = Field(None, description=_OWN_TARGET)
    preset: str = preset_field("")
    size: int | None = Field(
        None, ge=4, le=1024, description="The patch's longer side, in pixels of the model's input. By default its own."
    )
    x: float = Field(0.5, ge=0, le=1, description="Where the patch lies in the model's view: 0 is left, 1 is right.")
    y: float = Field(0.5, ge=0, le=1, description="0 is at the top, 1 at the bottom.")
    angle: float = Field(0, ge=-360, le=360, description="Degrees that the patch is turned, clockwise.")
    max_side: int = Field(1280, ge=320, le=4096, description="The picture in the output is shrunk to this many pixels.")


def _centimetres(text: str) -> str:
    try:
        sizes = [float(word) for word in text.lower().replace("cm", " ").replace(",", " ").replace(";", " ").split()]
    except ValueError:
        sizes = []
    if not 1 <= len(sizes) <= 50 or not all(1 <= size <= 100 for size in sizes):
        raise ValueError(f"must be 1 to 50 sizes of 1 cm or more, such as 5, 7.5, 12, not '{text[:40]}'")
    return ", ".join(f"{size:g}" for size in sizes)


class SheetSettings(Options):
    """Lay a patch out for printing, as a PDF with cut marks and a ruler."""

    kind = "print"
    positional = "patch"

    patch: Text = Field(min_length=1, description=_PATCH)
    sizes: Annotated[Text, AfterValidator(_centimetres)] = Field(
        "12, 8, 5", description="The longer side of each copy, in centimetres."
    )
    paper: Literal["a4", "letter"] = Field("a4", description="The size of the paper.")
    out: FullPath | None = Field(None, description="The PDF to write. By default, a new one in the current folder.")

    @property
    def centimetres(self) -> list[float]:
        return [float(size) for size in self.sizes.split(",")]
