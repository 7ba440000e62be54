"""Settings of an audit."""

import re
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from workbench import paths
from workbench.attacks import amounts
from workbench.attacks.settings.base import Precision, Target, Text, TimeLimit, model_field, preset_field
from workbench.attacks.settings.classifier import LabelSettings
from workbench.attacks.settings.per_image import Images, MaxSide

_MOST_BUDGETS = 12


class AuditSettings(LabelSettings):
    """Measure a model's accuracy under the worst of many attacks, at several budgets, and check the measurement."""

    kind = "audit"
    unused = ("targeted",)

    images: Images = paths.PHOTOS
    model: str = model_field("resnet50", "A classifier or a vision-language model.")
    target: Target = Field(None, description="For a vision-language model: the answer to force; by default unknown.")
    preset: str = preset_field("quick")
    norm: Literal["linf", "l2"] = Field("linf", description="How the budgets are measured.")
    eps: Text = Field(
        "",
        description="The budgets, with commas between. By default 1, 2, 4, 8 under linf "
        "(4, 8, 16 for a vision-language model), and 0.25, 0.5, 1, 2 under l2.",
    )
    fail_under: float | None = Field(
        None,
        description="Fail unless robust accuracy at the largest budget reaches this (40% or 0.4) and all checks pass.",
    )
    steps: int = Field(20, ge=1, le=10_000, description="Auto-PGD's steps on the cross-entropy.")
    vlm_steps: int = Field(60, ge=1, le=10_000, description="For a vision-language model: the most at each budget.")
    targets: int = Field(2, ge=0, le=100, description="Rival classes to aim at in turn, with the DLR loss.")
    target_steps: int = Field(15, ge=1, le=10_000, description="Auto-PGD's steps towards each of them.")
    squares: int = Field(50, ge=0, le=20_000, description="Queries of the Square attack, which needs no gradient.")
    surrogates: Text | None = Field(
        None, description="Transfer comes from the first of these that is not the model itself; empty leaves it out."
    )
    patch_area: float = Field(
        0.04, ge=0, le=0.5, description="A patch's share of what the model sees; 0 leaves it out."
    )
    patch_steps: int = Field(20, ge=1, le=10_000, description="The steps on each picture's patch.")
    estimate: bool = Field(False, description="Only say how long it would take.")
    batch_size: int | None = Field(None, ge=1, le=4096, description="Images at a time. By default, by their size.")
    time_limit: TimeLimit = None
    max_side: MaxSide = 1024
    precision: Precision = "auto"

    @field_validator("eps")
    @classmethod
    def _budgets(cls, text: str, info: ValidationInfo) -> str:
        norm, words = info.data.get("norm", "linf"), filter(None, re.split(r"[\s,;]+", re.sub(r"\s*/\s*", "/", text)))
        levels = sorted({amounts.whole_levels(word) if norm == "linf" else amounts.parse(word, norm) for word in words})
        if len(levels) > _MOST_BUDGETS:
            raise ValueError(f"takes at most {_MOST_BUDGETS} budgets")
        return ",".join(amounts.show(level, norm) for level in levels)

    @field_validator("fail_under", mode="before")
    @classmethod
    def _a_share(cls, given: Any) -> float | None:
        if given is None:
            return None
        found = re.fullmatch(r"(\d*\.?\d+)\s*(%?)", str(given).strip())
        if not found or float(found[1]) > 100:
            raise ValueError(f"must be a share such as 40%, 40 or 0.4, not '{str(given)[:40]}'")
        if found[0] == "1":
            raise ValueError("could mean 1% or 100%; write one of those")
        return float(found[1]) / (100 if found[2] or float(found[1]) > 1 else 1)

    def budgets(self, of_a_vlm: bool = False) -> list[str]:
        """From the smallest to the largest."""
        usual = "4/255,8/255,16/255" if of_a_vlm else "1/255,2/255,4/255,8/255"
        return (self.eps or (usual if self.norm == "linf" else "0.25,0.5,1,2")).split(",")
