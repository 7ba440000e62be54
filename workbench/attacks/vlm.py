"""Cross-prompt attacks on a vision-language model: Single-P, Multi-P, CroPA and `fast`."""

from collections.abc import Callable, Generator, Iterator, Sequence

import torch
from torch import Tensor

from workbench.attacks.base import Glimpse, Method, Saved, Subject, assemble
from workbench.attacks.lettering import lettering
from workbench.attacks.prompts import PromptSets
from workbench.attacks.settings import VlmSettings
from workbench.engine.answers import AnswerObjective, Deck, PromptShifts
from workbench.engine.loop import Attack
from workbench.engine.perturbations import PerImage
from workbench.events import Status
from workbench.images import Size
from workbench.judge.verdicts import Verdict
from workbench.judge.vlm import Examiner
from workbench.models.device import Hardware
from workbench.models.loading import load_vlm
from workbench.models.vlm import Seen, Tokens, Vlm
from workbench.samples import Sample

_GLIMPSED_PROMPTS = 4
_GLIMPSED_TOKENS = 8


def prepare(settings: VlmSettings, samples: list[Sample]) -> Generator[Status, None, "VlmMethod"]:
    prompts = PromptSets.of(settings)
    model = yield from load_vlm(settings.model, Hardware.choose(settings.device, settings.precision))
    return VlmMethod(settings, model, samples, prompts)


class VlmMethod(Method):
    model: Vlm

    def __init__(self, settings: VlmSettings, model: Vlm, samples: list[Sample], prompts: PromptSets) -> None:
        self.settings, self.model, self.samples, self.prompts = settings, model, samples, prompts
        self.inputs = list(prompts)
        model.check_prompts([prompt.text for prompt in prompts])
        self._targets = model.spellings(settings.target)[: None if settings.any_case else 1] if settings.target else []

    def assemble(self, subjects: Sequence[Subject]) -> tuple[Attack, Glimpse]:
        (subject,) = subjects
        settings, model, device = self.settings, self.model, self.model.hardware.device
        shifts = None
        if settings.shift_every:
            shifts = PromptShifts(
                lambda prompt: torch.zeros(model.prompt_shape(prompt), device=device),
                settings.shift_every,
                settings.shift_step,
                settings.shift_limit,
            )
        per_step = min(settings.prompts_per_step, len(self.prompts.train))
        objective = AnswerObjective(
            model,
            (lambda prompts: [self._targets] * len(prompts)) if self._targets else self._clean_answers(subject),
            targeted=bool(self._targets),
            deck=Deck(self.prompts.training_order(subject.seed), per_step, int(settings.hard_share * per_step)),
            validation=[prompt.text for prompt in self.prompts.validation],
            shifts=shifts,
        )

        def lettered(space: PerImage) -> Tensor:
            pattern = lettering(model.text(self._targets[-1]), Size.of(subject.image))
            return space.eps * space.unit(pattern.expand_as(space.clean).to(device))

        validation = self.prompts.validation
        watched = [prompt.text for prompt in validation[:: -(-len(validation) // _GLIMPSED_PROMPTS)]]

        def glimpse(_: Tensor) -> list[tuple[str, str]]:
            seen = Seen(objective.seen.states.detach(), objective.seen.ids)
            answers = model.answer_tokens(seen, watched, _GLIMPSED_TOKENS)
            texts = [model.text(answer) + ("" if answer[-1] == model.end_token else "…") for answer in answers]
            return list(zip(watched, texts, strict=True))

        start = lettered if settings.start == "lettering" and self._targets else None
        return assemble(settings, subjects, device, [], objective, start, shifts), glimpse

    def _clean_answers(self, subject: Subject) -> Callable[[Sequence[str]], list[list[Tokens]]]:
        """What the model says about the clean picture, decoded when a prompt first comes up."""
        seen = self.model.stock_see(subject.image)
        known: dict[str, Tokens] = {}

        def answers(prompts: Sequence[str]) -> list[list[Tokens]]:
            new = [prompt for prompt in prompts if prompt not in known]
            known.update(zip(new, self.model.answer_tokens(seen, new, self.settings.answer_tokens), strict=True))
            return [[known[prompt]] for prompt in prompts]

        return answers

    def judge(self, files: Sequence[Saved]) -> Iterator[Verdict]:
        examiner = Examiner(self.model, self.prompts.test, self.settings.target, self.settings.answer_tokens)
        return (examiner.judge(file.clean, file.adversarial) for file in files)
