"""Settings of the attacks that change a picture within a budget."""

from typing import Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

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


def _prompts(split: str, use: str) -> Any:
    return Field(paths.PROMPTS / f"{split}.csv", description=f"Prompts {use}: one a line, or a table.")


class VlmSettings(BudgetSettings):
    """Make a vision-language model give one answer, or a changed one, whatever it is asked."""

    kind = "vlm"

    model: str = model_field("smolvlm-single")
    target: str | None = Field("unknown", max_length=500, description="The answer to force.")
    untargeted: bool = Field(False, description="Change the answers to anything else.")
    preset: str = preset_field("fast")
    start: Literal["clean", "noise", "lettering"] = Field(
        "noise", description="The first perturbation. lettering writes the target faintly over the picture."
    )
    train_prompts: FullPath = _prompts("train", "to train on")
    validation_prompts: FullPath = _prompts("validation", "that decide when to stop")
    test_prompts: FullPath = _prompts("test", "that the judge asks")
    prompt_count: int | None = Field(None, ge=1, description="Train on only this many of the prompts.")
    prompts_per_step: int = Field(1, ge=1, le=64, description="Prompts that share each vision pass.")
    hard_share: float = Field(0, ge=0, lt=1, description="The share of each step's prompts that repeats hard ones.")
    any_case: bool = Field(False, description="Aim at the target with or without a capital; the judge accepts both.")
    shift_every: int = Field(0, ge=0, description="CroPA: move the prompt's embeddings every so many steps; 0 is off.")
    shift_step: float = Field(0.01, gt=0, description="CroPA: how far the embeddings move each time.")
    shift_limit: float = Field(0.25, gt=0, description="CroPA: how far they may move in all.")
    answer_tokens: int = Field(20, ge=1, le=512, description="The judge cuts answers here, or past a longer target.")

    @model_validator(mode="before")
    @classmethod
    def _one_goal(cls, values: dict[str, Any]) -> dict[str, Any]:
        if TypeAdapter(bool).validate_python(values.get("untargeted", False)):
            if values.get("target"):
                raise ValueError("Give a target or choose untargeted, not both")
            return values | {"target": None}
        if "target" in values and not str(values["target"] if values["target"] is not None else "").strip():
            raise ValueError("The target is empty; give the answer to force, or choose untargeted")
        return values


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
