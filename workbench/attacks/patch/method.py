"""Training a patch, in up to three stages that spend little until the patch is worth it.

1. Scouting. A patch soon settles on a design, and designs differ much, so several get a few steps each.
2. Growing. The best of them trains on small windows of the backgrounds.
3. Finishing. It trains on whole frames, with the loss that counts.
"""

import random
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks.backgrounds import Backgrounds, Split
from workbench.attacks.masks import mask_previews, masks
from workbench.attacks.patch.design import Design
from workbench.attacks.settings import PatchSettings
from workbench.attacks.shared import SharedMethod
from workbench.engine.camera import non_printability, total_variation
from workbench.engine.loop import Attack
from workbench.engine.objectives import WithTerms
from workbench.engine.patch_objective import PatchObjective, Shots, Victim, scene_loss
from workbench.engine.perturbations import Linf
from workbench.engine.placing import symmetrised
from workbench.engine.training import Stage, Training
from workbench.engine.updates import Adam
from workbench.events import Preview
from workbench.images import preview_bytes
from workbench.judge.patch import Aim
from workbench.models.replay import replayed
from workbench.models.twin import to_image
from workbench.placement import Protocol
from workbench.tensors import sent

_SCOUT_STEPS = 80
_VALIDATE_EVERY = 100
_VALIDATION_BATCHES = 8
_RIVALS = 32
_SHOWN = 4
_ENOUGH = 0.99


class _Phase(NamedTuple):
    name: str
    steps: int
    window: float | None
    """The side of what the model is shown, in sides of the patch; None is the whole frame."""
    symmetry: int
    rates: tuple[float, float]
    """The first and the last step, as shares of the learning rate."""
    first: int = 0
    """The steps that come before it."""


class PatchMethod(SharedMethod):
    def __init__(
        self, settings: PatchSettings, aims: Sequence[Aim], protocol: Protocol, split: Split, design: Design
    ) -> None:
        self._settings, self._aims, self._protocol, self._design = settings, aims, protocol, design
        device = aims[0].model.hardware.device
        # MPS has no gradient for a warp, so there the scenes are made on the CPU.
        self._device = device if device.type == "cuda" else torch.device("cpu")
        self.start, self._alpha = design.start(0).to(self._device), design.alpha.to(self._device)
        self.steps, self.batch_size, self.pictures = settings.steps, settings.batch_size, len(split.train)
        side = max(max(aim.model.frame) for aim in aims)
        self._train, self._held_out = Backgrounds(split.train, side), Backgrounds(split.validation, side)
        self._victims = [
            Victim(model.defended_logits if model.defence else replayed(model, model.logits), target)
            for model, target in aims
        ]
        self._phases, self._window = self._plan(), cache(self._find_window)

    @property
    def unreadable(self) -> list[str]:
        return self._train.unreadable

    def _plan(self) -> list[_Phase]:
        settings, symmetric = self._settings, self._design.symmetric
        early = int(settings.warm_up * self.steps)
        scouts = min(settings.starts if self._design.is_free else 0, early // (2 * _SCOUT_STEPS))
        scouts *= scouts > 1
        phases = [_Phase("scout", _SCOUT_STEPS, 1.75, 4 if symmetric else 1, (1.25, 0.6))] * scouts
        phases.append(_Phase("grow", early - scouts * _SCOUT_STEPS, 2, 2 if symmetric else 1, (1, 0.3)))
        phases.append(_Phase("finish", self.steps - early, None, 2 if symmetric else 1, (0.3 if early else 1, 0.03)))
        firsts = accumulate((phase.steps for phase in phases), initial=0)
        return [phase._replace(first=first) for phase, first in zip(phases, firsts, strict=False) if phase.steps]

    def _number_of(self, step: int) -> int:
        """Of the phase that takes the step after this many."""
        return sum(phase.first <= step for phase in self._phases) - 1

    def effort(self, step: int) -> float:
        return sum(
            (0.4 if self._window(phase.window, 0) else 1) * min(phase.steps, max(0, step - phase.first))
            for phase in self._phases
        )

    def stage_name(self, step: int) -> str:
        scouts = sum(phase.name == "scout" for phase in self._phases)
        number = self._number_of(max(0, step - 1))
        return f"trying design {number + 1} of {scouts}" if number < scouts else ""

    def stage(self, state: Training) -> Stage:
        settings, number = self._settings, self._number_of(state.step)
        phase = self._phases[number]
        done = state.step - phase.first
        start = state.average
        if not done and number and self._phases[number - 1].name == "scout":
            start = self._design.start(number).to(self._device) if phase.name == "scout" else state.best
        space, (first, last) = Linf([self.start[0]], self._design.freedom), phase.rates
        rate = settings.learning_rate * self._design.freedom
        finishing = phase.name == "finish"
        note = self._train.note if finishing and settings.hard_backgrounds else None
        objective = PatchObjective(
            self._victims, self._alpha, partial(self._deal, phase), state.step, not finishing, note
        )
        self.attack = attack = Attack(
            space,
            [lambda x, _: symmetrised(phase.symmetry, x), *masks(settings, space, self.steps)],
            WithTerms(objective, self._terms),
            Adam(space.unit, 0.8 if phase.name == "scout" else 0.9),
            start - self.start,
            phase.steps - done,
            lambda step: rate * (first + (last - first) * (done + step) / phase.steps),
            seeds=[settings.seed],
            first_step=state.step,
        )
        if phase.name == "scout":
            return Stage(attack, self.steps)
        return Stage(attack, _VALIDATE_EVERY * (2 if phase.window else 1), _ENOUGH if settings.early_stop else None)

    @property
    def _terms(self) -> list[tuple[float, Callable[[Tensor], Tensor]]]:
        weighted = (self._settings.smoothness, total_variation), (self._settings.printability, non_printability)
        return [(weight, partial(term, alpha=self._alpha)) for weight, term in weighted if weight]

    def _find_window(self, sides: float | None, victim: int) -> int | None:
        """In pixels, or None if the model must see whole frames."""
        protocol, model = self._protocol, self._aims[victim].model
        reach = protocol.side * protocol.scales[1] * (1.42 if protocol.turn == "any" else 1)
        side = 16 * round(max((sides or 0) * protocol.side, reach + 24, 96) / 16)
        usable = (side for side in (side, side + 16) if side < min(model.frame) and model.takes_a_window(side))
        return next(usable, None) if sides else None

    @cached_property
    def _rivals(self) -> list[Tensor]:
        """Each model's logits for some whole backgrounds. A CNN's logits are a mean over places, so those
        of a window, weighed against these, stand in for a frame that holds the window."""
        dice = random.Random(f"rivals {self._settings.seed}")
        with torch.no_grad():
            return [
                torch.cat([model.logits(self._train.frames(dice, 8, model.frame)) for _ in range(_RIVALS // 8)])
                for model, _ in self._aims
            ]

    def _shots(self, backgrounds: Backgrounds, dice: random.Random, count: int, victim: int, skew: float = 1) -> Shots:
        frames = backgrounds.frames(dice, count, self._aims[victim].model.frame)
        placements = [self._protocol.draw(dice, skew) for _ in range(count)]
        return Shots(frames, placements, dice.getrandbits(32) if self._protocol.camera else None)

    def _deal(self, phase: _Phase, step: int, victim: int) -> Shots:
        """A step's scenes are seeded by its number. Small placements, which fail most, come up most."""
        dice = random.Random(f"train {self._settings.seed} {step} {victim}")
        shots = self._shots(self._train, dice, self.batch_size, victim, 2 if phase.window else 1.5)
        if not (side := self._window(phase.window, victim)):
            return shots
        height, width = shots.frames.shape[2:]
        top, left = dice.randint(0, height - side), dice.randint(0, width - side)
        return shots._replace(
            frames=shots.frames[..., top : top + side, left : left + side],
            rest=self._rivals[victim][sent(dice.choices(range(_RIVALS), k=self.batch_size), self._device)],
            share=side * side / (height * width),
        )

    @torch.no_grad()
    def validate(self, levels: Tensor) -> tuple[float, float]:
        dice = random.Random(f"validate {self._settings.seed}")
        results = [
            victim.odds(levels[0] / 255, self._alpha, self._shots(self._held_out, dice, 8, number))
            for _ in range(_VALIDATION_BATCHES)
            for number, victim in enumerate(self._victims)
        ]
        odds, lead = map(torch.cat, zip(*results, strict=True))
        loss = scene_loss(odds) + sum(weight * term(levels / 255) for weight, term in self._terms)
        return loss.item(), (lead > 0).float().mean().item()

    @torch.no_grad()
    def preview(self, levels: Tensor) -> Preview:
        model = self._aims[0].model
        shots = self._shots(self._held_out, random.Random(f"show {self._settings.seed}"), _SHOWN, 0)
        scenes = shots.with_patch(levels[0] / 255, self._alpha)
        probabilities, classes = model.defended_logits(scenes).softmax(1).max(1)
        captions = [f"{model.classes.names[c]} {p:.0%}" for p, c in zip(probabilities, classes.tolist(), strict=True)]
        patch = self._design.image(levels.round()).convert("RGB")
        large = patch.resize([side * max(1, 320 // max(patch.size)) for side in patch.size], Image.Resampling.NEAREST)
        extras = [preview_bytes(to_image((255 * scene).clamp(0, 255))) for scene in scenes]
        return Preview(preview_bytes(large), extras=[*zip(extras, captions, strict=True), *mask_previews(self.attack)])
