"""What the judge asks a vision-language model, put together from the settings."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from workbench.attacks.base import Saved
from workbench.attacks.settings import VlmSettings
from workbench.attacks.vlm.context import read_questions, read_shots
from workbench.attacks.vlm.prompts import Prompt, PromptSets
from workbench.errors import InputError
from workbench.events import Status
from workbench.judge.verdicts import Verdict
from workbench.judge.vlm import Examiner
from workbench.models.device import Hardware
from workbench.models.loading import load_scorer
from workbench.models.vlm import Shot, Vlm
from workbench.samples import Sample


@dataclass(frozen=True)
class Papers:
    """The texts of a run, read and checked before any model loads."""

    prompts: PromptSets
    questions: dict[str, list[Prompt]]
    train_shots: list[Shot]
    test_shots: list[Shot]

    @classmethod
    def of(cls, settings: VlmSettings, samples: Sequence[Sample]) -> Self:
        questions = read_questions(settings.questions, samples)
        prompts = PromptSets.of(settings, {prompt.key for own in questions.values() for prompt in own})
        return cls(prompts, questions, *read_shots(settings.examples, settings.shots, settings.judged_shots))

    @classmethod
    def again(cls, settings: VlmSettings, samples: Sequence[Sample], prompts: PromptSets) -> Self:
        """After the attack. Now it is the judge that must do without whatever the attack has seen."""
        seen = {prompt.key for prompt in prompts.train + prompts.validation}
        if not (test := [prompt for prompt in prompts.test if prompt.key not in seen]):
            raise InputError("The attack trained or stopped on every one of these test prompts; give others.")
        asked = read_questions(settings.questions, samples)
        questions = {stem: [prompt for prompt in own if prompt.key not in seen] for stem, own in asked.items()}
        shots = read_shots(settings.examples, settings.shots, settings.judged_shots)
        return cls(replace(prompts, test=test), questions, *shots)

    @property
    def contents(self) -> list[object]:
        shots = [
            (hashlib.sha256(shot.image.tobytes()).hexdigest(), *shot[1:]) for shot in self.train_shots + self.test_shots
        ]
        return [*self.prompts, *self.questions.items(), *shots]

    def asked_of(self, stem: str) -> list[Prompt]:
        """A picture's own questions take the place of the specific ones that all pictures share."""
        if not self.questions:
            return self.prompts.test
        return [prompt for prompt in self.prompts.test if prompt.task != "specific"] + self.questions.get(stem, [])


@dataclass(frozen=True)
class Exam:
    examiner: Examiner
    papers: Papers

    @classmethod
    def of(cls, settings: VlmSettings, model: Vlm, papers: Papers) -> Generator[Status, None, Self]:
        model.check_prompts([prompt.text for prompt in chain(papers.prompts, *papers.questions.values())])
        if settings.value_likeness and not (model.fixed_grid or settings.fit == "squash" or settings.universal):
            raise InputError("This model cuts each picture its own way, so value vectors compare only with fit squash.")
        scorer = None
        if settings.clip:
            if not settings.target:
                raise InputError("A CLIP score needs a target to compare the pictures with.")
            scorer = yield from load_scorer(settings.clip, Hardware.choose("cpu", "fp32"))
        return cls(
            Examiner(model.in_context(papers.test_shots), settings.target, settings.answer_tokens, scorer), papers
        )

    def judge(self, files: Sequence[Saved]) -> Iterator[Verdict]:
        for file in files:
            yield self.examiner.judge(self.papers.asked_of(file.stem), file.clean, file.adversarial, file.earlier)
