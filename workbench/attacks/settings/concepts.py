"""Settings of the concept lab."""

from typing import Literal

from pydantic import Field

from workbench.attacks.settings.base import FullPath, Target, Text, model_field, preset_field
from workbench.attacks.settings.classifier import GradientSettings, LabelSettings


class ConceptSettings(GradientSettings, LabelSettings):
    """Push a concept into or out of an image as a classifier sees it, beside BIM, and test what really moved."""

    kind = "concept"
    unused = ("early_stop",)

    model: str = model_field("resnet50")
    target: Target = LabelSettings.model_fields["target"]  # type: ignore[assignment]
    concept: Text = Field(
        "striped",
        min_length=1,
        description="striped, dotted, chequered or zigzag; a folder of its pictures; or a concept.safetensors.",
    )
    direction: Literal["add", "suppress"] = Field("add", description="Raise the concept's score, or lower it.")
    layer: str = Field(
        "",
        description="Where the concept is read; by default, near the end. A wrong name lists them all.",
    )
    weight: float = Field(100, ge=0, le=1e9, description="λ: the concept's weight, against 1 for the class's loss.")
    pooling: Literal["mean", "max"] = Field("mean", description="How a layer's places become one vector.")
    confine: bool = Field(False, description="Change only the object, as Grad-CAM finds it.")
    library: FullPath | None = Field(None, description="A folder with a folder for each concept, as DTD has them.")
    negatives: FullPath | None = Field(
        None, description="Ordinary pictures without the concept. By default, drawn clutter and crops of a few photos."
    )
    others: Text = Field(
        "striped,dotted,chequered,zigzag", description="Concepts to test for entanglement with, with commas between."
    )
    compare: bool = Field(
        True, description="On the first image, also attack the other way and with the other concepts."
    )
    preset: str = preset_field("strong")
    start: Literal["clean", "noise"] = Field("clean", description="The first perturbation.")

    @property
    def sign(self) -> int:
        return 1 if self.direction == "add" else -1
