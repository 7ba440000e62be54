"""Settings of the runs that give each picture an adversarial image for a classifier, or judge such images."""

from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from workbench import paths
from workbench.attacks.settings.base import FullPath, Target, Text, TimeLimit, model_field, preset_field
from workbench.attacks.settings.own_model import OwnModelSettings
from workbench.attacks.settings.per_image import BudgetSettings, Images, MaxSide
from workbench.models.catalogue import MAP_VICTIMS

VIEWS = ("dim", "sim", "admix", "sia", "bsr", "warp")
_VICTIMS = "Other classifiers to judge the images on, with commas between."
_BATCH = "Images at a time. By default 4 on a CPU, and on a card as many as fit."


class LabelSettings(OwnModelSettings):
    """What class each picture is, and what it should become."""

    target: Target = Field(None, description="The class to force, by index or name. Without it, any wrong class.")
    targeted: bool = Field(False, description="Take each image's target from the labels' targeted_label column.")
    labels: FullPath | None = Field(
        None,
        description="A table of filename and label. By default the folder's own, else its class folders' names, "
        "else the clean prediction.",
    )
    first_class: int | None = Field(
        None, ge=-1, le=2, description="The labels' number for the first class. By default 0, and checked."
    )


class GradientSettings(BudgetSettings):
    """How a classifier's gradients are taken."""

    skip_decay: float = Field(1, gt=0, le=1, description="SGM: the gradient's share in residual branches; 1 is off.")
    soft_relu: float = Field(0, ge=0, le=100, description="Give ReLUs the gradient of a softplus this sharp; 0 is off.")
    batch_size: int | None = Field(None, ge=1, le=1024, description=_BATCH)


class ClassifierSettings(GradientSettings, LabelSettings):
    """Make an image classifier choose a given class, or a wrong one, and see which other models that fools."""

    kind = "classifier"
    other_flags: ClassVar = {
        "images": "--input_dir",
        "out": "--output_dir",
        "preset": "--attack",
        "batch_size": "--batchsize",
        "steps": "--epoch",
    }

    model: Text = model_field("resnet50", "Several, with commas between, are an ensemble.")
    target: Target = LabelSettings.model_fields["target"]  # type: ignore[assignment]
    victims: Text | None = Field(None, description=_VICTIMS)
    eval: bool = Field(
        False,
        description="Judge on the victims of MAP's table, if no others are named. "
        "Where --out holds images already, only judge those.",
    )
    preset: str = preset_field("pgd")
    start: Literal["clean", "noise"] = Field("clean", description="The first perturbation.")
    loss: Literal["log-odds", "cross-entropy", "logit", "dlr", "transfer"] = Field(
        "log-odds", description="transfer is cross-entropy, or the logit when there is a target."
    )
    views: Text = Field("", description=f"Random changes to the model's input, in order: {', '.join(VIEWS)}.")
    copies: int = Field(1, ge=1, le=1000, description="Views of each image in a step.")
    window: float = Field(1, ge=0.25, le=1, description="warp: show a CNN only this share of the side, for speed.")
    look_ahead: bool = Field(False, description="NI-FGSM: take the gradient where momentum is about to lead.")
    neighbours: int = Field(0, ge=0, le=1000, description="VMI-FGSM: points around the image that tune the gradient.")
    smoothing: int = Field(1, ge=1, le=99, description="TIM: the side of the kernel that blurs the gradient; 1 is off.")
    confidence: float = Field(0.9, gt=0, lt=1, description="The probability at which an early stop comes.")

    @field_validator("views")
    @classmethod
    def _known_views(cls, text: str) -> str:
        names = text.lower().replace(",", " ").split()
        if unknown := next((name for name in names if name not in VIEWS), None):
            raise ValueError(f"takes {', '.join(VIEWS)}, not '{unknown[:40]}'")
        return ",".join(dict.fromkeys(names))

    @model_validator(mode="after")
    def _parts_that_fit(self) -> Self:
        if self.look_ahead and self.update != "momentum":
            raise ValueError("Looking ahead needs the momentum update")
        if self.smoothing % 2 == 0:
            raise ValueError("The smoothing kernel needs an odd side")
        return self

    @property
    def view_names(self) -> list[str]:
        return self.views.split(",") if self.views else []

    @property
    def victim_names(self) -> str:
        return self.victims or MAP_VICTIMS * self.eval


class ImagesSettings(LabelSettings):
    """Judge a folder of adversarial images, another tool's or an earlier run's, on any classifiers."""

    kind = "evaluate-images"
    positional = "adversarial"
    unused = ("preset", "seed")
    other_flags: ClassVar = {"images": "--input_dir", "batch_size": "--batchsize"}

    adversarial: FullPath = Field(description="A folder of pictures that are named like the clean ones, or a run.")
    images: FullPath | None = Field(None, description="The clean pictures, with their labels. A run has its own.")
    model: str | None = model_field(None, "The model that the images were made on.")
    victims: Text | None = Field(None, description=f"{_VICTIMS} With no model either, those of MAP's table.")
    preset: str = preset_field("")
    fit: Literal["stock", "squash"] | None = Field(  # type: ignore[assignment]
        None, description="stock: each model's own preprocessing. squash: no crop. By default stock, or the run's own."
    )
    batch_size: int | None = Field(None, ge=1, le=1024, description=_BATCH)


class QuerySettings(LabelSettings):
    """Fool a classifier that tells only its top class, with as small a change as the queries allow."""

    kind = "query"
    unused = ("targeted",)
    other_flags: ClassVar = {"images": "--input_dir", "out": "--output_dir", "preset": "--attack"}

    images: Images = paths.PHOTOS
    model: str = model_field("resnet18", "It is asked only for labels.")
    preset: str = preset_field("cisa")
    queries: int = Field(1000, ge=2, le=1_000_000, description="The most queries on each image.")
    search: Literal["removal", "sampling"] = Field(
        "sampling", description="How the noise shrinks: cell by cell (PAR), or by random steps (CISA)."
    )
    surrogate: str | None = Field(None, description="A model whose gradients find the start. Without one, it is noise.")
    guide: FullPath | None = Field(None, description="With a target: a picture of that class, to start from.")
    time_limit: TimeLimit = None
    max_side: MaxSide = 1024

    @model_validator(mode="after")
    def _a_start(self) -> Self:
        if bool(self.target) != bool(self.guide):
            raise ValueError("A targeted label-only attack starts from a picture of the target; give both, or neither")
        return self
