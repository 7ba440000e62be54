"""Settings of the commands that start from a finished run."""

from pydantic import Field, field_validator

from workbench.attacks.settings.base import FullPath, Settings, Text, preset_field
from workbench.defences import USUAL, Defence


class _Revisit(Settings):
    positional = "run"
    unused = ("model", "target", "preset", "seed", "fit", "defence")

    run: FullPath = Field(description="The run folder.")
    model: str | None = None
    preset: str = preset_field("")


class RerunSettings(_Revisit):
    """Repeat a run in a new folder, and say whether its files came out the same."""

    kind = "rerun"


class DefendSettings(_Revisit):
    """Judge a finished run again behind each defence, and then make its attack again through each."""

    kind = "defend"

    defences: Text = Field(USUAL, description="With commas between. A name alone has its usual strength.")
    adapt: bool = Field(True, description="Also attack through each defence, which takes as long as the run did.")
    out: FullPath | None = Field(None, description="The folder for the results. By default, one in your data folder.")

    @field_validator("defences")
    @classmethod
    def _known(cls, text: str) -> str:
        defences = dict.fromkeys(str(Defence.parse(word)) for word in text.split(",") if word.strip())
        if not 1 <= len(defences) <= 20:
            raise ValueError("takes from 1 to 20 defences")
        return ",".join(defences)
