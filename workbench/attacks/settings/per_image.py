"""Settings of the attacks that change a picture within a budget."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from workbench import paths
from workbench.attacks import amounts
from workbench.attacks.settings.base import FullPath, MapSettings, Precision, TimeLimit

DEFAULT_EPS = {"linf": "16/255", "l2": "5"}
Images = Annotated[FullPath, Field(description="A picture, or a folder of pictures.")]
MaxSide = Annotated[int, Field(ge=8, le=4096, description="Larger pictures are first shrunk to this many pixels.")]


class BudgetSettings(MapSettings):
    images: Images = paths.PHOTOS
    norm: Literal["linf", "l2"] = Field("linf", description="How the budget is measured.")
    eps: str = Field(
        "",
        description="The budget. For linf, 16, 16/255 and 0.0627 are the same (the default); "
        "for l2 it is in [0, 1] units (default 5).",
    )
    steps: int = Field(100, ge=1, le=1_000_000, description="The most steps to take on each image.")
    step_size: str | None = Field(None, description="Written like eps. Overrides the relative step.")
    relative_step: float = Field(0.25, gt=0, le=2, description="The step size as a share of eps.")
    step_decay: float = Field(0, ge=0, le=10, description="Step t is divided by 1 + t times this.")
    update: Literal["steepest", "momentum", "adam", "apgd"] = Field(
        "steepest", description="How gradients become a step. Steepest is the sign under linf; apgd sets its own size."
    )
    momentum: float = Field(0.9, ge=0, le=1, description="How much of past gradients momentum and adam keep.")
    start: str
    early_stop: bool = Field(False, description="Stop on an image once the attack has clearly succeeded.")
    keep: Literal["best", "last"] = Field("best", description="Which step's image to save. Stop keeps the best.")
    time_limit: TimeLimit = None
    share_time: bool = Field(False, description="Split the time limit evenly, so that every picture has its turn.")
    max_side: MaxSide = 1024
    precision: Precision = "auto"

    @field_validator("eps", mode="before")
    @classmethod
    def _eps(cls, given: Any, info: ValidationInfo) -> str:
        norm = info.data.get("norm", "linf")
        text = ("" if given is None else str(given).strip()) or DEFAULT_EPS[norm]
        return amounts.show(amounts.whole_levels(text) if norm == "linf" else amounts.parse(text, norm), norm)

    @field_validator("step_size")
    @classmethod
    def _step_size(cls, text: str | None, info: ValidationInfo) -> str | None:
        norm = info.data.get("norm", "linf")
        return amounts.show(amounts.parse(text, norm), norm) if text else None

    @model_validator(mode="after")
    def _adam_must_forget(self) -> Self:
        if self.update == "adam" and self.momentum == 1:
            raise ValueError("With the adam update, momentum must be below 1")
        return self

    @property
    def eps_levels(self) -> float:
        return amounts.parse(self.eps, self.norm)

    @property
    def step_levels(self) -> float:
        return amounts.parse(self.step_size, self.norm) if self.step_size else self.relative_step * self.eps_levels
