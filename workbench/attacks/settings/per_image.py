"""Settings of the attacks that change a picture within a budget."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from workbench import paths
from workbench.attacks import amounts
from workbench.attacks.settings.base import FullPath, Precision, Settings, TimeLimit, model_field, preset_field

DEFAULT_EPS = {"linf": "16/255", "l2": "5"}


class BudgetSettings(Settings):
    images: FullPath = Field(paths.PHOTOS, description="A picture, or a folder of pictures.")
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
    update: Literal["steepest", "momentum", "adam"] = Field(
        "steepest", description="How gradients become a step. Steepest is the sign under linf."
    )
    momentum: float = Field(0.9, ge=0, le=1, description="How much of past gradients momentum and adam keep.")
    start: str
    early_stop: bool = Field(False, description="Stop on an image once the attack has clearly succeeded.")
    keep: Literal["best", "last"] = Field("best", description="Which step's image to save. Stop keeps the best.")
    time_limit: TimeLimit = None
    share_time: bool = Field(False, description="Split the time limit evenly, so that every picture has its turn.")
    max_side: int = Field(1024, ge=8, le=4096, description="Larger pictures are first shrunk to this many pixels.")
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


class ClassifierSettings(BudgetSettings):
    """Make an image classifier choose a given class, or a wrong one."""

    kind = "classifier"

    model: str = model_field("resnet50")
    target: str | None = Field(None, description="The class to force, by index or name. Without it, any wrong class.")
    targeted: bool = Field(False, description="Take each image's target from the labels' targeted_label column.")
    labels: FullPath | None = Field(
        None,
        description="A table of filename and label. By default the folder's labels.csv, else the clean prediction.",
    )
    preset: str = preset_field("pgd")
    start: Literal["clean", "noise"] = Field("clean", description="The first perturbation.")
    confidence: float = Field(0.9, gt=0, lt=1, description="The probability at which an early stop comes.")
    batch_size: int | None = Field(None, ge=1, le=1024, description="Images at a time. By default 4 on a CPU, else 32.")

    @field_validator("target")
    @classmethod
    def _not_empty(cls, target: str | None) -> str | None:
        if target == "":
            raise ValueError("is empty; name a class, or leave it out for an untargeted attack")
        return target
