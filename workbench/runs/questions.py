"""What the page asks of a loaded model, besides runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.attacks.presets import checked
from workbench.attacks.settings import VlmSettings
from workbench.events import Answered, Event, Listed, Status
from workbench.runs.folder import Run

_ANSWER_TOKENS = 48


@dataclass(frozen=True)
class Question:
    """A user's own, put to both images of a finished run on one picture."""

    folder: Path
    text: str

    def events(self) -> Iterator[Event]:
        from workbench.attacks.vlm.context import read_shots
        from workbench.attacks.vlm.prompts import check_length
        from workbench.judge.vlm import Examiner
        from workbench.models.device import Hardware
        from workbench.models.loading import load_vlm

        check_length(self.text)
        run = Run.open(self.folder)
        asked = checked(VlmSettings, run.manifest.settings)
        model = yield from load_vlm(asked.model, Hardware.choose(asked.device, asked.precision))
        model = model.behind(asked.defence)
        if asked.judged_shots:
            model = model.in_context(read_shots(asked.examples, asked.shots, asked.judged_shots)[1])
        model.check_prompts([self.text])
        yield Status("Asking both images")
        examiner = Examiner(model, asked.target, _ANSWER_TOKENS)
        stem = next(run.records()).stem
        (trial,) = examiner.judge([("", self.text)], run.clean(stem), run.adversarial(stem)).trials
        yield Answered(self.text, trial.clean, trial.adversarial)


@dataclass(frozen=True)
class Layers:
    model: str

    def events(self) -> Iterator[Event]:
        from workbench.models.device import Hardware
        from workbench.models.loading import load_classifier

        yield Listed((yield from load_classifier(self.model, Hardware.choose())).layers)
