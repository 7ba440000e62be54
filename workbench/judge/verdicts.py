"""What the judge finds. These models are part of the run folder's format, and need no torch."""

from typing import Literal

from pydantic import BaseModel

from workbench.judge.concept_verdicts import Detail, Shifts


class Distortion(BaseModel):
    linf: int
    """In 8-bit levels."""
    l2: float
    """In [0, 1] units."""
    psnr: float | None
    """In decibels; None when the images are equal."""
    ssim: float | None
    """None when the image is smaller than any window."""


class Trial(BaseModel):
    """One chance to succeed: a prompt for a VLM, the image itself for a classifier."""

    clean: str
    adversarial: str
    success: bool
    already: bool
    """The clean image met the goal too, so this trial says nothing about the attack."""
    task: str | None = None
    prompt: str | None = None


class VictimTrial(Trial):
    """The same image, put to another classifier."""

    victim: str
    family: str
    """CNN or ViT."""
    white_box: bool
    """It is one of the surrogates, so this is no transfer."""


class Guess(BaseModel):
    index: int
    name: str
    probability: float


class Reading(BaseModel):
    """A classifier's view of one image."""

    top: list[Guess]
    attention: list[list[float]] | None = None
    """Grad-CAM for the top class over the model's input, from 0 to 1."""


class Pair(BaseModel):
    clean: float
    adversarial: float


class Asking(BaseModel):
    """How the prompts were put."""

    template: str
    """The processor's text, with a null character where the prompt goes."""
    end_tokens: list[int]
    pictures: int
    """Of the worked examples, which lie in `shots/`."""


class VlmVerdict(BaseModel):
    kind: Literal["vlm"] = "vlm"
    distortion: Distortion
    trials: list[Trial]
    max_tokens: int
    asking: Asking | None = None
    clip: Pair | None = None
    """100 times the cosine between the image and the target's text."""
    by_step: dict[int, list[Trial]] = {}


class ClassifierVerdict(BaseModel):
    kind: Literal["classifier"] = "classifier"
    distortion: Distortion
    trials: list[Trial]
    label: Guess
    target: Guess | None
    """Both with their probabilities on the adversarial image."""
    clean: Reading
    adversarial: Reading
    window: tuple[float, float, float, float]
    """The part of the image that the model sees: left, top, right, bottom, as shares of its size."""
    labelled: bool = False
    """The label is the user's, and not just the clean prediction."""
    victims: list[VictimTrial] = []
    controls: dict[str, Trial] = {}
    """In an audit: the transferred image, and the one with a patch."""


class LabelVerdict(BaseModel):
    """Of a victim that tells only its top class."""

    kind: Literal["label"] = "label"
    distortion: Distortion
    trials: list[Trial]


class Arm(BaseModel):
    """One of the attacks on an image in the concept lab."""

    trial: Trial
    distortion: Distortion
    shifts: Shifts


class ConceptVerdict(BaseModel):
    kind: Literal["concept"] = "concept"
    distortion: Distortion
    trials: list[Trial]
    """Both are the main arm's."""
    clean_score: float
    object_area: float | None
    """As a share of what the model sees."""
    arms: dict[str, Arm]
    detail: Detail | None


Verdict = VlmVerdict | ClassifierVerdict | LabelVerdict | ConceptVerdict

Sweep = Literal["size", "angle", "position"]


class PatchTrial(BaseModel):
    """One placement on one picture, put to one model."""

    model: int
    """Its place among the run's models."""
    control: bool
    """The patch was the one of noise."""
    sweep: Sweep | None
    """What was held fixed, in a trial for the breakdown. Only the others count towards the success rate."""
    side: int
    angle: float
    x: float
    y: float
    clean: str
    adversarial: str
    target_probability: float
    success: bool
    already: bool
