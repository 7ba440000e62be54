"""The JSON files of a run folder, format 1. Later releases must go on reading what these write."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from workbench.judge.statistics import Rate
from workbench.judge.verdicts import Verdict
from workbench.models.identity import Identity

FORMAT = 1

Ending = Literal["success", "steps", "stopped", "time-limit", "interrupted"]


class ImageRecord(BaseModel):
    """`records/<stem>.json`."""

    stem: str
    source: str
    """The input's file name."""
    sha256: str
    """Of the input file."""
    ended: Ending
    steps: int
    batch_size: int
    seconds: float
    """The attack time of the batch that held the image."""
    verdict: Verdict | None = Field(default=None, discriminator="kind")

    @property
    def attacked(self) -> bool:
        """Whether the attack ran its course, so that running again has nothing to add."""
        return self.ended in ("success", "steps")


class Summary(BaseModel):
    images: int
    asr: Rate
    asr_by_task: dict[str, Rate]
    max_linf: int
    mean_l2: float
    mean_psnr: float | None
    mean_ssim: float | None


class Manifest(BaseModel):
    """`run.json`."""

    format: int = FORMAT
    kind: str
    status: Literal["running", "finished", "stopped", "failed"] = "running"
    error: str | None = None
    created: datetime
    settings: dict[str, Any]
    seed: int
    command: str | None
    """None when the model was a Python object."""
    inputs: str
    """A digest of the prompts or labels."""
    images: int
    unreadable: list[str] = []
    """One sentence for each input that was left out."""
    versions: dict[str, str]
    model: Identity
    device: str
    precision: str
    timings: dict[str, float] = {}
    summary: Summary | None = None
