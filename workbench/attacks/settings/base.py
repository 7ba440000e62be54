"""What the settings of every run share."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from workbench.defences import USUAL, Defence

FullPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
TimeLimit = Annotated[
    float | None, Field(gt=0, description="Seconds of attack, after which the run acts as if stopped.")
]
Precision = Annotated[Literal["auto", "fp32"], Field(description="auto uses half precision where the hardware has it.")]


def _as_text(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return ",".join(map(str, given))
    return given if given is None else str(given)


def _named(target: str | None) -> str | None:
    if target == "":
        raise ValueError("is empty; name a class")
    return target


def _defence(text: str | None) -> str | None:
    return None if text is None or text.lower() == "none" else str(Defence.parse(text))


Text = Annotated[str, BeforeValidator(_as_text)]
"""Also takes a list, and puts commas between."""
Target = Annotated[str | None, AfterValidator(_named)]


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
    defence: Annotated[str | None, AfterValidator(_defence)] = Field(
        None, description=f"Put the model behind a defence, for the attack and the judge: {USUAL.replace(',', ', ')}."
    )
    device: str = Field("auto", description="auto (or -1), cpu, mps, cuda, or a card: cuda:0 or 0.")
    out: FullPath | None = Field(None, description="The run folder. By default, a new one in your data folder.")

    @classmethod
    def presets_folder(cls) -> str:
        return cls.kind

    def places(self) -> dict[str, Path]:
        """The settings that name a file or a folder by its full path."""
        named = ((name, value) for name, value in self if isinstance(value, Path) or name in ("patch", "concept"))
        return {name: Path(value) for name, value in named if value and Path(value).is_absolute()}


class MapSettings(Settings):
    """Masked Adversarial Perturbation, which any gradient attack can switch on."""

    map: bool = Field(False, description="MAP: hide a random part of the perturbation at each step, for transfer.")
    map_cell: int = Field(8, ge=1, le=1024, description="MAP: the side of a cell, in pixels of the model's input.")
    map_interpolation: Literal["bilinear", "nearest"] = Field("bilinear", description="MAP: soft or hard cells.")
    map_first: float = Field(0.3, ge=0, lt=1, description="MAP: the share of cells hidden at the start.")
    map_last: float = Field(0.7, ge=0, lt=1, description="MAP: the share hidden at the last step.")


def model_field(default: str | None, more: str = "") -> Any:
    description = "A short name, a Hugging Face id, a timm name, a folder or a YOLO .pt file. " + more
    return Field(default, min_length=1, description=description.strip())


def preset_field(default: str) -> Any:
    return Field(default, description="A preset's name, or a YAML file of settings.")
