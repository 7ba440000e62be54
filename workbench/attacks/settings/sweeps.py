"""Settings of the commands that make many runs and one table."""

from typing import ClassVar

from pydantic import Field

from workbench.attacks.settings.base import FullPath, Settings, Text, preset_field
from workbench.attacks.settings.classifier import ClassifierSettings

_OUT = "The sweep's folder. By default one in your data folder, the same for the same sweep, so that it resumes."


class SweepSettings(Settings):
    """Run a grid of attacks, and tabulate and plot them. A flag takes the place of what the file says."""

    kind = "sweep"
    positional = "study"
    unused = ("target", "preset", "seed", "fit", "defence")

    study: Text = Field(min_length=1, description="A bundled study's name, or a YAML file of your own.")
    images: FullPath | None = Field(None, description="A picture, or a folder of pictures.")
    model: Text | None = Field(None, description="The model to attack, or several with commas between.")
    victims: Text | None = Field(None, description="Other models to judge each run on, with commas between.")
    reference_model: str | None = Field(None, description="A diffusers model to draw the target: the paper's is sdxl.")
    questions: FullPath | None = Field(None, description="Each picture's own questions, as the paper takes from VQAv2.")
    eps: str | None = Field(None, description="The budget.")
    steps: int | None = Field(None, ge=1, description="The most steps to take on each image.")
    time_limit: float | None = Field(None, gt=0, description="Seconds of attack for each run, shared by its pictures.")
    scheduler: str | None = Field(None, description="The address of a Dask scheduler, whose workers make the runs.")
    estimate: bool = Field(False, description="Only say how long it would take.")
    preset: str = preset_field("")
    out: FullPath | None = Field(None, description=_OUT)


class TransferSettings(ClassifierSettings):
    """Make images on each surrogate and judge them on each victim. Or judge finished runs, VLM runs too."""

    kind = "transfer"
    positional = "runs"
    unused = ("model", "eval", "share_time")
    other_flags: ClassVar = ClassifierSettings.other_flags | {"surrogates": "--model"}

    runs: Text | None = Field(None, description="Run folders, with commas between, to judge in place of new attacks.")
    surrogates: Text = Field(
        "resnet18", min_length=1, description="The models to attack, with commas between. a+b is an ensemble."
    )
    victims: Text = Field(
        "resnet50,convnext-tiny,vit-small", min_length=1, description="The models to judge on, with commas between."
    )
    paired: bool = Field(False, description="Run each attack with and without MAP, and compare the two.")
    preset: str = preset_field("strong")
    out: FullPath | None = Field(None, description=_OUT)

    @classmethod
    def presets_folder(cls) -> str:
        return ClassifierSettings.kind
