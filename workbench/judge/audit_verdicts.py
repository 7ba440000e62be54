"""What an audit finds. These models are part of the run folder's format, and need no torch."""

from typing import Literal

from pydantic import BaseModel

from workbench.judge.statistics import Rate

NOISE, FGSM, DOUBLED, SQUARE, TRANSFER, PATCH = "noise", "FGSM", "twice the steps", "Square", "transfer", "patch"


class Check(BaseModel):
    name: str
    passed: bool
    finding: str
    doubts: Literal["clean", "robust"] = "robust"
    """The figure that it puts in doubt if it fails."""


class ClassResult(BaseModel):
    name: str
    images: int
    clean: int
    robust: list[int]
    """The pictures that are still right, at each budget."""


class Match(BaseModel):
    """How a folder's name, or a label's, was read."""

    text: str
    index: int
    name: str
    images: int


class AuditSummary(BaseModel):
    clean: Rate | None = None
    """None without labels."""
    robust: dict[str, Rate]
    """By budget. For a VLM, the prompts that resisted."""
    asr: dict[str, dict[str, Rate]] = {}
    """For a VLM: by budget, and then by task, with "all" first."""
    controls: dict[str, Rate] = {}
    """Accuracy under transfer, and under a patch."""
    surrogate: str | None = None
    by_class: list[ClassResult] = []
    flips: list[tuple[str, str, int]] = []
    broken_by: dict[str, int] = {}
    matches: list[Match] = []
    checks: list[Check]

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def worst(self) -> tuple[str, Rate]:
        """The largest budget, with its rate."""
        return list(self.robust.items())[-1]
