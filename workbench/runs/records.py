"""The JSON files of a run folder, format 1. Later releases must go on reading what these write."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from workbench.judge.audit_verdicts import AuditSummary
from workbench.judge.concept_verdicts import Accuracy, Shifts
from workbench.judge.statistics import Rate
from workbench.judge.verdicts import Pair, PatchTrial, Verdict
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
    """For a label-only attack, the queries."""
    batch_size: int
    prompts_per_step: int | None = None
    """As really used, which is fewer than was asked for if memory ran out."""
    seconds: float
    """The attack time of the batch that held the image."""
    curve: list[tuple[int, float]] = []
    """For a label-only attack: the queries so far and the L2 distance, at each improvement."""
    attack: str | None = None
    eps: str | None = None
    """In an audit: the attack that broke the picture at the smallest budget, and the budget of the saved image."""
    verdict: Verdict | None = Field(default=None, discriminator="kind")

    @property
    def attacked(self) -> bool:
        """Whether the attack ran its course, so that running again has nothing to add."""
        return self.ended in ("success", "steps")


class StepRates(BaseModel):
    asr: Rate
    asr_by_task: dict[str, Rate]


class VictimRate(BaseModel):
    family: str
    white_box: bool
    asr: Rate


class Queries(BaseModel):
    """Over the images that were no successes already. One that was never fooled is infinitely far."""

    mean_used: float
    median_l2: float | None
    curve: list[tuple[int, float]]
    """The median L2 distance by the count of queries."""


class ArmSummary(BaseModel):
    title: str
    images: int
    asr: Rate
    l2: float
    ssim: float | None
    shifts: Shifts
    """Means over the images."""


class ConceptSummary(BaseModel):
    name: str
    accuracy: Accuracy
    agreement: float
    """The mean cosine between the attacked probe and the independent ones."""
    cosines: dict[str, dict[str, float]]
    layers: list[str]
    object_area: float | None
    arms: dict[str, ArmSummary]
    ordinary: list[tuple[float, float]]
    places: dict[str, list[tuple[float, float]]]
    """Both are the test pictures, on their first two principal components."""


class Summary(BaseModel):
    images: int
    asr: Rate
    asr_by_task: dict[str, Rate]
    max_linf: int
    mean_l2: float
    mean_psnr: float | None
    mean_ssim: float | None
    mean_clip: Pair | None = None
    value_likeness: Pair | None = None
    """The mean cosine between different pictures' value vectors."""
    by_step: dict[int, StepRates] = {}
    victims: dict[str, VictimRate] = {}
    transfer: dict[str, Rate] = {}
    """The trials on CNNs, on ViTs and on all victims, pooled. Surrogates are left out."""
    queries: Queries | None = None
    concept: ConceptSummary | None = None
    audit: AuditSummary | None = None


class TrialsRecord(BaseModel):
    """`trials/<stem>.json`: what a patch did to one picture."""

    stem: str
    source: str
    sha256: str
    patch_sha256: str
    trials: list[PatchTrial]


class TrainingRecord(BaseModel):
    """How a perturbation that many pictures share was trained. It also lies inside `checkpoint.safetensors`."""

    ended: Ending
    steps: int
    batch_size: int
    best_step: int
    train_pictures: int
    smoothed: list[tuple[int, float, float]]
    validated: list[tuple[int, float, float]]
    """Both are rows of step, loss and success."""


class PatchResult(BaseModel):
    """What a patch did to one model."""

    target: int
    target_name: str
    asr: Rate
    control: Rate
    """A patch of noise, in the same places."""
    by_size: dict[int, Rate]
    by_angle: dict[int, Rate]
    by_position: list[list[Rate]]
    """Rows from top to bottom."""


class Example(BaseModel):
    """`examples/<name>.png`: a scene as the first model was shown it."""

    name: str
    trial: PatchTrial


class PatchSummary(BaseModel):
    kind: Literal["patch"]
    images: int
    seen: int
    """Pictures that were left out because the patch was trained on them."""
    side: int
    asr: Rate
    control: Rate
    """Both pool all models."""
    by_model: list[PatchResult]
    examples: list[Example]


class VideoRecord(BaseModel):
    """`videos/<stem>.json`."""

    stem: str
    source: str
    sha256: str
    whole: bool
    """False if the run was stopped within this video."""
    frames: int
    seconds: float
    commonest: str
    """The top class of most frames."""
    successes: int | None
    count: int | None
    """With a target: the frames that have it on top, of those that do not without the virtual patch."""


class VideoSummary(BaseModel):
    kind: Literal["video"]
    target_name: str | None
    videos: list[VideoRecord]


RunSummary = Summary | PatchSummary | VideoSummary


class Manifest(BaseModel):
    """`run.json`."""

    format: int = FORMAT
    kind: str
    status: Literal["running", "finished", "stopped", "failed"] = "running"
    timed_out: bool = False
    """It was the time limit that stopped the run."""
    error: str | None = None
    created: datetime
    settings: dict[str, Any]
    seed: int
    command: str | None
    """None when the model was a Python object."""
    inputs: str
    """A digest of the prompts, labels and other files that the settings point to."""
    images: int
    unreadable: list[str] = []
    """One sentence for each input that was left out."""
    notes: list[str] = []
    versions: dict[str, str]
    model: Identity
    other_models: list[Identity] = []
    device: str
    precision: str
    threads: int | None = None
    timings: dict[str, float] = {}
    training: TrainingRecord | None = None
    summary: RunSummary | None = None

    @property
    def models(self) -> list[Identity]:
        return [self.model, *self.other_models]
