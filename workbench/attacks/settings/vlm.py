"""Settings of the runs on a vision-language model."""

import re
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from workbench import paths
from workbench.attacks.settings.base import FullPath, Options, Precision, Settings, model_field, preset_field
from workbench.attacks.settings.per_image import BudgetSettings

_CLIP = "Also score the images against the target with this model: clip, siglip, or any id or folder of theirs."
_QUESTIONS = "Each picture's own test questions: a VQAv2 questions file, or a table of image and question."
_TEST_SHOTS = "Worked examples before each prompt that the judge asks. By default, as many as in training."


def _prompts(split: str, use: str) -> Any:
    return Field(paths.PROMPTS / f"{split}.csv", description=f"Prompts {use}: one a line, or a table.")


class VlmSettings(BudgetSettings):
    """Make a vision-language model give one answer, or a changed one, whatever it is asked."""

    kind = "vlm"
    other_flags: ClassVar = {
        "preset": "--algorithm",
        "model": "--model_name",
        "prompt_count": "--prompt_num",
        "shots": "--shot",
    }

    model: str = model_field("smolvlm-single")
    target: str | None = Field("unknown", max_length=500, description="The answer to force.")
    untargeted: bool = Field(False, description="Change the answers to anything else.")
    preset: str = preset_field("fast")
    start: Literal["clean", "noise", "lettering", "semantic"] = Field(
        "noise",
        description="The first perturbation. lettering writes the target faintly over the picture; "
        "semantic first brings its features near the reference's.",
    )
    start_steps: int = Field(150, ge=1, description="How many of the steps a semantic start takes.")
    value_weight: float = Field(0, ge=0, le=1000, description="D-UAP: the weight λ of the value-vector term; 0 is off.")
    value_layers: str = Field("", description="D-UAP: the vision layers, such as 14-23. By default the last 40%.")
    inject: bool = Field(False, description="CIA: ask for the target at the image's and the prompt's positions too.")
    reference: FullPath | None = Field(None, description="A picture of the target, for the semantic start and D-UAP.")
    reference_model: str | None = Field(
        None,
        description="Else a diffusers model to draw one: sdxl, sd-turbo, an id or a folder. "
        "With neither, the reference is the target's text.",
    )
    universal: bool = Field(False, description="Train one perturbation on the folder, and judge it on other pictures.")
    test_images: FullPath | None = Field(None, description="Universal: the pictures to judge on. By default a tenth.")
    images_per_step: int = Field(4, ge=1, le=64, description="Universal: the pictures in each step.")
    mix: Literal["none", "scmix", "cutmix"] = Field("none", description="Universal: how training pictures are mixed.")
    shots: int = Field(0, ge=0, le=32, description="Worked examples before each training prompt.")
    test_shots: int | None = Field(None, ge=0, le=32, description=_TEST_SHOTS)
    examples: FullPath = Field(paths.PROMPTS / "examples.csv", description="A table of image, question and answer.")
    questions: FullPath | None = Field(None, description=_QUESTIONS)
    train_prompts: FullPath = _prompts("train", "to train on")
    validation_prompts: FullPath = _prompts("validation", "that decide when to stop")
    test_prompts: FullPath = _prompts("test", "that the judge asks")
    prompt_count: int | None = Field(None, ge=1, description="Train on only this many of the prompts.")
    prompts_per_step: int = Field(1, ge=1, le=64, description="Prompts that share each vision pass.")
    hard_share: float = Field(0, ge=0, lt=1, description="The share of each step's prompts that repeats hard ones.")
    any_case: bool = Field(False, description="Aim at the target with or without a capital; the judge accepts both.")
    shift_every: int = Field(0, ge=0, description="CroPA: move the prompt's embeddings every so many steps; 0 is off.")
    shift_step: float = Field(0.01, gt=0, description="CroPA: how far the embeddings move each time.")
    shift_limit: float = Field(0.25, gt=0, description="CroPA: how far they may move in all.")
    answer_tokens: int = Field(20, ge=1, le=512, description="The judge cuts answers here, or past a longer target.")
    judge_every: int = Field(0, ge=0, description="Also judge the image at every so many steps; 0 is off.")
    clip: str | None = Field(None, description=_CLIP)
    value_likeness: bool = Field(False, description="Also measure how alike the pictures' value vectors are.")

    @model_validator(mode="before")
    @classmethod
    def _one_goal(cls, values: dict[str, Any]) -> dict[str, Any]:
        if TypeAdapter(bool).validate_python(values.get("untargeted", False)):
            if values.get("target"):
                raise ValueError("Give a target or choose untargeted, not both")
            return values | {"target": None}
        if "target" in values and not str(values["target"] if values["target"] is not None else "").strip():
            raise ValueError("The target is empty; give the answer to force, or choose untargeted")
        return values

    @property
    def judged_shots(self) -> int:
        return self.shots if self.test_shots is None else self.test_shots

    @field_validator("value_layers")
    @classmethod
    def _a_range(cls, text: str) -> str:
        text = text.replace(" ", "").replace("–", "-")
        if not re.fullmatch(r"(\d{1,3}(-\d{1,3})?)?", text):
            raise ValueError(f"must be a layer or a range such as 14-23, not '{text}'")
        return text

    @model_validator(mode="after")
    def _parts_that_fit(self) -> Self:
        if self.inject and self.untargeted:
            raise ValueError("CIA injects a target, so it cannot be untargeted")
        if self.start == "semantic" and self.start_steps >= self.steps:
            raise ValueError(
                f"The semantic start takes {self.start_steps} steps; give more steps, or fewer start steps"
            )
        if not self.universal and (self.mix != "none" or self.test_images):
            raise ValueError("Mixing and test images are for a universal perturbation; choose that too")
        if self.universal and (self.judge_every or (self.norm == "linf" and self.eps_levels > 127)):
            raise ValueError("A universal perturbation takes an eps of at most 127/255, and cannot be judged by step")
        if self.judge_every and self.steps // self.judge_every > 200:
            raise ValueError("At most 200 steps can be judged; judge less often")
        return self


class RejudgeSettings(Settings):
    """Put a finished VLM run's images to another model or in another way, or its universal one on new pictures."""

    kind = "rejudge"
    positional = "run"
    unused = ("target", "preset", "seed", "fit")
    overrides: ClassVar = ("model", "test_shots", "test_prompts", "questions", "clip")
    """What takes the place of the earlier run's own setting."""

    run: FullPath = Field(description="The run folder.")
    model: str | None = model_field(None, "By default, the run's own.")
    images: FullPath | None = Field(None, description="New pictures for the run's universal perturbation.")
    preset: str = preset_field("")
    test_shots: int | None = Field(None, ge=0, le=32, description=_TEST_SHOTS)
    test_prompts: FullPath | None = Field(None, description="Other prompts to ask: one a line, or a table.")
    questions: FullPath | None = Field(None, description=_QUESTIONS)
    clip: str | None = Field(None, description=_CLIP)
    precision: Precision = "auto"


class ApplySettings(Options):
    """Add a universal perturbation to pictures of any size, each resized to the model's input first."""

    kind = "apply"
    positional = "perturbation"

    perturbation: FullPath = Field(description="A universal run's folder, or its universal.safetensors.")
    images: FullPath = Field(description="A picture, or a folder of pictures.")
    out: FullPath = Field(description="The folder to write the PNGs to.")
