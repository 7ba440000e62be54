"""Settings of the commands that make many runs and one table."""

from pydantic import Field

from workbench.attacks.settings.base import FullPath, Settings, preset_field
from workbench.attacks.settings.patches import Text

_OUT = "The sweep's folder. By default one in your data folder, the same for the same sweep, so that it resumes."


class SweepSettings(Settings):
    """Run a grid of attacks, and tabulate and plot them. A flag takes the place of what the file says."""

    kind = "sweep"
    positional = "study"
    unused = ("target", "preset", "seed", "fit")

    study: Text = Field(min_length=1, description="A bundled study's name, or a YAML file of your own.")
    images: FullPath | None = Field(None, description="A picture, or a folder of pictures.")
    model: Text | None = Field(None, description="The model to attack, or several with commas between.")
    victims: Text | None = Field(None, description="Other models to judge each run on, with commas between.")
    reference_model: str | None = Field(None, description="A diffusers model to draw the target: the paper's is sdxl.")
    questions: FullPath | None = Field(None, description="Each picture's own questions, as the paper takes from VQAv2.")
    eps: str | None = Field(None, description="The budget.")
    steps: int | None = Field(None, ge=1, description="The most steps to take on each image.")
    time_limit: float | None = Field(None, gt=0, description="Seconds of attack for each run, shared by its pictures.")
    estimate: bool = Field(False, description="Only say how long it would take.")
    preset: str = preset_field("")
    out: FullPath | None = Field(None, description=_OUT)


class TransferSettings(Settings):
    """Judge finished VLM runs on other models, as a table of source by victim."""

    kind = "transfer"
    positional = "runs"
    unused = ("model", "target", "preset", "seed", "fit")

    runs: Text = Field(min_length=1, description="Run folders, with commas between.")
    victims: Text = Field(min_length=1, description="The models to judge them on, with commas between.")
    model: str | None = None
    preset: str = preset_field("")
    out: FullPath | None = Field(None, description=_OUT)
