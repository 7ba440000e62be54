"""What a classifier's files may not say of it."""

import math
import re
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from workbench.attacks.settings.base import Settings, Text
from workbench.class_lists import read_class_names


def _three_numbers(text: str) -> str:
    try:
        numbers = [float(word) for word in re.split(r"[\s,;]+", text.strip("()[] "))]
    except ValueError:
        numbers = [math.nan]
    if len(numbers) not in (1, 3) or not all(0 <= number <= 1 for number in numbers):
        raise ValueError(f"must be one or three numbers from 0 to 1, not '{text[:40]}'")
    return ",".join(f"{number:.8g}" for number in numbers * (3 // len(numbers)))


def _class_names(given: object) -> object:
    """A file or a folder is read at once, so that the run records the names themselves."""
    return None if given is None else ",".join(read_class_names(given))


_Colours = Annotated[Text, AfterValidator(_three_numbers)]


class OwnModelSettings(Settings):
    described: ClassVar = ("arch", "classes", "input_size", "crop", "mean", "std")

    arch: str | None = Field(
        None, description="For a model that is a bare state dict: its architecture in timm or torchvision."
    )
    classes: Annotated[str | None, BeforeValidator(_class_names)] = Field(
        None,
        description="The model's classes in order: with commas between, in a file, or as a folder's subfolders.",
    )
    input_size: int = Field(
        224, ge=8, le=1024, description="The side of a state dict's input; for a patch or a video, of a module's too."
    )
    crop: float = Field(0.875, ge=0.5, le=1, description="A state dict sees this share of a picture's shorter side.")
    mean: _Colours = Field("0.485,0.456,0.406", description="What a state dict's preprocessing subtracts.")
    std: _Colours = Field("0.229,0.224,0.225", description="What it then divides by.")

    @field_validator("std")
    @classmethod
    def _not_zero(cls, text: str) -> str:
        if "0" in text.split(","):
            raise ValueError("cannot be 0")
        return text

    @property
    def class_names(self) -> list[str]:
        return self.classes.split(",") if self.classes else []
