"""What the settings of every run share."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

FullPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
TimeLimit = Annotated[
    float | None, Field(gt=0, description="Seconds of attack, after which the run acts as if stopped.")
]
Precision = Annotated[Literal["auto", "fp32"], Field(description="auto uses bf16 where the hardware has it.")]


class Options(BaseModel):
    """What a command takes."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        validate_default=True,
        allow_inf_nan=False,
    )
    kind: ClassVar[str]
    positional: ClassVar[str | None] = None
    """The setting that the command line also takes without its flag."""
    other_flags: ClassVar[dict[str, str]] = {}
    """What the papers' scripts call some settings."""
    unused: ClassVar[tuple[str, ...]] = ()
    """Inherited settings that mean nothing here, and so get no flag."""


class Settings(Options):
    """What a command takes that leaves a run folder."""

    model: str | None
    target: str | None = None
    preset: str
    seed: int = Field(0, ge=0, lt=2**32, description="Each image's randomness comes from this and its name.")
    fit: Literal["stock", "squash"] = Field(
        "stock", description="stock: the model's own preprocessing. squash: resize to its input first, with no crop."
    )
    device: str = Field("auto", description="auto (or -1), cpu, mps, cuda, or a card: cuda:0 or 0.")
    out: FullPath | None = Field(None, description="The run folder. By default, a new one in your data folder.")


def model_field(default: str | None, more: str = "") -> Any:
    description = "A short name, a Hugging Face id, a timm name, a folder or a YOLO .pt file. " + more
    return Field(default, min_length=1, description=description.strip())


def preset_field(default: str) -> Any:
    return Field(default, description="A preset's name, or a YAML file of settings.")
