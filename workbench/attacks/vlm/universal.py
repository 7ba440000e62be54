"""One perturbation for all pictures. It lies on the picture as resized for the model."""

import random
from dataclasses import dataclass, replace

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks.backgrounds import Backgrounds, Split
from workbench.attacks.base import Subject, assemble, space_for
from workbench.attacks.masks import mask_previews
from workbench.attacks.shared import SharedMethod
from workbench.attacks.vlm.recipe import Recipe
from workbench.engine.answers import SemanticStart
from workbench.engine.loop import Attack, Score
from workbench.engine.mixing import MIXES
from workbench.engine.prompting import Deck, PromptShifts
from workbench.engine.rows import Rows
from workbench.engine.training import Stage, Training
from workbench.events import Preview
from workbench.images import preview_bytes
from workbench.models.twin import to_image, to_tensor

GREY = 128
"""The loop perturbs a plain grey picture, and what differs from it is the universal perturbation."""
_VALIDATION_PICTURES = 4
_VALIDATION_PROMPTS = 7
_PICTURES_BETWEEN_VALIDATIONS = 24
_ENOUGH = 0.97


def _perturbed(frame: Tensor, x: Tensor) -> Tensor:
    """`x` is the perturbed grey picture in [0, 1]. White and black pixels must still get a gradient."""
    return (frame.to(x) + x - GREY / 255).clamp(-1e-4, 1 + 1e-4)


@dataclass
class _Objective:
    method: "UniversalMethod"
    deck: Deck
    shifts: PromptShifts | None
    start: SemanticStart | None
    step: int

    def __call__(self, x: Tensor, rows: Rows) -> Score:
        recipe, losses, won = self.method.recipe, [], [x.new_zeros(0)]
        starting = self.start if self.start and self.step < self.start.steps_left else None
        for frame in self.method.frames(self.step):
            if starting:
                losses.append(starting.distance(recipe.model.see(_perturbed(frame, x), ())))
                continue
            goal = recipe.goal(to_image((255 * frame).round()))
            loss, _, leads = goal.train(goal.see(_perturbed(frame, x)), self.deck, self.shifts)
            losses.append(loss)
            won.append(leads > 0)
        self.step += 1
        loss = torch.stack(losses).mean()[None]
        return Score(loss, torch.cat(won).mean().nan_to_num()[None], loss, torch.zeros_like(loss, dtype=torch.bool))


class UniversalMethod(SharedMethod):
    def __init__(self, recipe: Recipe, split: Split) -> None:
        self.recipe, settings = recipe, recipe.settings
        self.steps, self.batch_size, self.pictures = settings.steps, settings.images_per_step, len(split.train)
        self._size = recipe.model.input_size[::-1]
        self._train, self._held_out = (Backgrounds(part, max(self._size)) for part in (split.train, split.validation))
        self._grey = Subject(split.train[0], Image.new("RGB", self._size, (GREY,) * 3), settings.seed)
        first = self._attack(self._grey)
        self.start = first.perturbation.clean + first.perturbation.project(first.start)
        self._space = first.perturbation

    @property
    def unreadable(self) -> list[str]:
        return self._train.unreadable

    def frames(self, step: int) -> list[Tensor]:
        dice, mix = random.Random(f"train {self.recipe.settings.seed} {step}"), MIXES.get(self.recipe.settings.mix)
        frames = self._train.frames(dice, self.batch_size, self._size)
        return [mix(frame, self._train.frames(dice, 1, self._size)[0], dice) if mix else frame for frame in frames]

    def _attack(self, subject: Subject) -> Attack:
        recipe, shifts, step = self.recipe, self.recipe.shifts(), subject.steps_done
        objective = _Objective(
            self, recipe.deck(subject.seed + step), shifts, recipe.semantic_start(self._size, 0), step
        )
        start = recipe.lettered if recipe.is_lettered else None
        space = space_for(recipe.settings, [subject], recipe.model.hardware.device)
        attack = assemble(recipe.settings, [subject], space, None, objective, start, shifts)
        return replace(attack, early_stop=False, keep_last=False)

    def stage(self, state: Training) -> Stage:
        attack = self._attack(replace(self._grey, steps_done=state.step, so_far=to_image(state.average[0].round())))
        self.attack = attack
        every = max(1, _PICTURES_BETWEEN_VALIDATIONS // self.batch_size, self.steps // 50)
        return Stage(attack, every, _ENOUGH if self.recipe.settings.early_stop else None)

    def economise(self) -> str | None:
        if self.batch_size == 1:
            return self.recipe.economise()
        self.batch_size //= 2
        return f"pictures a step: {self.batch_size}"

    def delta(self, levels: Tensor) -> Tensor:
        """3 x H x W whole levels, within the budget even where averaging and rounding passed it."""
        return (self._space.levels(self._space.project(levels - GREY)) - GREY)[0]

    def _validation_frames(self, count: int) -> Tensor:
        return self._held_out.frames(random.Random(f"validate {self.recipe.settings.seed}"), count, self._size)

    @torch.no_grad()
    def validate(self, levels: Tensor) -> tuple[float, float]:
        """Each picture gets its own share of the validation prompts."""
        prompts, results = self.recipe.validation, []
        for number, frame in enumerate(self._validation_frames(_VALIDATION_PICTURES)):
            own = (prompts[number::_VALIDATION_PICTURES] or prompts)[:_VALIDATION_PROMPTS]
            goal = self.recipe.goal(to_image((255 * frame).round()))
            results.append(goal.validate(goal.see(_perturbed(frame, levels / 255)), own, _VALIDATION_PROMPTS))
        losses, leads = map(torch.cat, zip(*results, strict=True))
        return losses.mean().item(), (leads > 0).float().mean().item()

    @torch.no_grad()
    def preview(self, levels: Tensor) -> Preview:
        picture = to_image((255 * _perturbed(self._validation_frames(1)[0], levels / 255)[0]).round().clamp(0, 255))
        seen = self.recipe.model.see(to_tensor(picture)[None].to(levels.device))
        return Preview(preview_bytes(picture), self.recipe.glimpse(seen), mask_previews(self.attack))
