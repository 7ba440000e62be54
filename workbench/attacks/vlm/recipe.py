"""The parts that the settings of a VLM attack name, whether it is for one picture or for all."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks.settings import VlmSettings
from workbench.attacks.vlm.exam import Papers
from workbench.attacks.vlm.lettering import lettering, written
from workbench.engine.answers import Answers, Goal, SemanticStart, ValueTerm
from workbench.engine.perturbations import PerImage
from workbench.engine.prompting import Deck, PromptShifts
from workbench.errors import InputError
from workbench.events import Status
from workbench.images import Size, read_image
from workbench.models.device import Hardware
from workbench.models.painter import paint
from workbench.models.taps import Inside
from workbench.models.vlm import Seen, Vlm
from workbench.tokens import Tokens

_GLIMPSED_PROMPTS = 4
_GLIMPSED_TOKENS = 8


def find_reference(settings: VlmSettings, hardware: Hardware) -> Generator[Status, None, Image.Image | None]:
    """The picture of the target, for the methods that need one."""
    if settings.start != "semantic" and not settings.value_weight:
        return None
    if settings.reference:
        return read_image(settings.reference, settings.max_side)
    if not settings.target:
        if settings.start == "semantic":
            raise InputError("An untargeted attack has no target to start from; give a reference picture.")
        return None
    if settings.reference_model:
        return (yield from paint(settings.reference_model, settings.target, settings.seed, hardware))
    return written(settings.target)


def chosen_layers(text: str, depth: int) -> list[int]:
    """Read "14-23", counted from 0. No text means the last 40%."""
    if not text:
        return list(range(int(0.6 * depth), depth))
    first, _, last = text.partition("-")
    if not int(first) <= int(last or first) < depth:
        raise InputError(f"The vision encoder has layers 0 to {depth - 1}, so the value layers cannot be {text}.")
    return list(range(int(first), int(last or first) + 1))


@dataclass
class Recipe:
    settings: VlmSettings
    model: Vlm
    papers: Papers
    reference: Image.Image | None

    def __post_init__(self) -> None:
        settings = self.settings
        self.model = model = self.model.in_context(self.papers.train_shots)
        if settings.inject and not model.predicts_everywhere:
            raise InputError(
                f"CIA needs a model that predicts text at every position; {model.identity.source} does not."
            )
        self.layers = chosen_layers(settings.value_layers, model.vision_depth)
        self.per_step = min(settings.prompts_per_step, len(self.papers.prompts.train))
        self.validation = [prompt.text for prompt in self.papers.prompts.validation]
        self._targets = model.spellings(settings.target)[: None if settings.any_case else 1] if settings.target else []
        self._inside_reference = lru_cache(maxsize=1)(self._look_at_reference)

    def economise(self) -> str | None:
        """Need less memory from now on, and say how. None when there is nothing left to give up."""
        if self.model.economise():
            return "recomputing activations"
        if self.per_step == 1:
            return None
        self.per_step //= 2
        return f"prompts a step: {self.per_step}"

    def _look_at_reference(self, size: tuple[int, int]) -> Inside:
        """Whole, and in the same tiles and tokens as the attacked picture."""
        assert self.reference
        size = self.model.input_size[::-1] if self.model.fixed_grid else size
        inside = self.model.stock_see(self.reference.resize(size, Image.Resampling.LANCZOS), self.layers).inside
        assert inside
        return inside

    def goal(self, clean: Image.Image) -> Goal:
        weight, seen, term = self.settings.value_weight, None, None
        if not self._targets:
            seen = self.model.stock_see(clean, self.layers if weight else None)
        if weight and self.reference:
            term = ValueTerm(self.layers, self._inside_reference(clean.size).values, weight)
        elif weight and seen and seen.inside:
            term = ValueTerm(self.layers, seen.inside.values, -weight)
        answers = self._clean_answers(seen) if seen else lambda prompts: [self._targets] * len(prompts)
        return Goal(self.model, answers, bool(self._targets), self.settings.inject, term)

    def _clean_answers(self, seen: Seen) -> Answers:
        """What the model says about the clean picture, decoded when a prompt first comes up."""
        known: dict[str, Tokens] = {}

        def answers(prompts: Sequence[str]) -> list[list[Tokens]]:
            new = [prompt for prompt in prompts if prompt not in known]
            known.update(zip(new, self.model.answer_tokens(seen, new, self.settings.answer_tokens), strict=True))
            return [[known[prompt]] for prompt in prompts]

        return answers

    def deck(self, seed: int) -> Deck:
        return Deck(
            self.papers.prompts.training_order(seed), self.per_step, int(self.settings.hard_share * self.per_step)
        )

    def shifts(self) -> PromptShifts | None:
        settings, model = self.settings, self.model
        if not settings.shift_every:
            return None
        return PromptShifts(
            lambda prompt: torch.zeros(model.prompt_shape(prompt), device=model.hardware.device),
            settings.shift_every,
            settings.shift_step,
            settings.shift_limit,
        )

    def semantic_start(self, size: tuple[int, int], steps_done: int) -> SemanticStart | None:
        if self.settings.start != "semantic":
            return None
        return SemanticStart(self._inside_reference(size).features, self.settings.start_steps - steps_done)

    @property
    def is_lettered(self) -> bool:
        return self.settings.start == "lettering" and bool(self._targets)

    def lettered(self, space: PerImage) -> Tensor:
        pattern = lettering(self.model.text(self._targets[-1]), Size(*space.clean.shape[2:]))
        return space.eps * space.unit(pattern.expand_as(space.clean).to(space.clean.device))

    def glimpse(self, seen: Seen) -> list[tuple[str, str]]:
        """A few validation prompts, with the beginnings of their answers."""
        model, watched = self.model, self.validation[:: -(-len(self.validation) // _GLIMPSED_PROMPTS)]
        answers = model.answer_tokens(seen._replace(states=seen.states.detach()), watched, _GLIMPSED_TOKENS)
        texts = [model.text(answer) + ("" if answer[-1] in model.end_tokens else "…") for answer in answers]
        return list(zip(watched, texts, strict=True))
