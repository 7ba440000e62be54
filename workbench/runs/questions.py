"""A user's own question, put to both images of a finished run on one picture."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.events import Answered, Event, Status
from workbench.runs.folder import Run

_ANSWER_TOKENS = 48


@dataclass(frozen=True)
class Question:
    folder: Path
    text: str

    def events(self) -> Iterator[Event]:
        from workbench.attacks.prompts import check_length
        from workbench.images import read_image
        from workbench.judge.vlm import token_limit
        from workbench.models.device import Hardware
        from workbench.models.loading import load_vlm

        check_length(self.text)
        run = Run.open(self.folder)
        settings = run.manifest.settings
        model = yield from load_vlm(settings["model"], Hardware.choose(settings["device"], settings["precision"]))
        model.check_prompts([self.text])
        limit = token_limit(model, settings["target"], _ANSWER_TOKENS)
        stem = next(run.records()).stem
        yield Status("Asking both images")
        clean, adversarial = (
            model.answers(model.stock_see(read_image(path)), [self.text], limit)[0]
            for path in (run.clean(stem), run.adversarial(stem))
        )
        yield Answered(self.text, clean, adversarial)
