"""The search for each picture's smallest budget.

Breaking a picture is cheap, and failing to is dear. So a short attack first climbs the budgets until it wins, and
the strong ones then go down from there until they fail, which they do at most once for each picture.
"""

import math
import random
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks import amounts
from workbench.attacks.audit.rounds import Arena, Attempt, Quarry, Round
from workbench.attacks.base import Subject
from workbench.attacks.classifier import ClassifierMethod
from workbench.attacks.settings import AuditSettings
from workbench.engine.loop import optimise
from workbench.events import retold
from workbench.images import Size
from workbench.judge.audit_verdicts import DOUBLED, FGSM, NOISE, PATCH, SQUARE, TRANSFER
from workbench.models.twin import to_image

_SCOUT = Round("Auto-PGD", 5, start="clean")


@dataclass
class Finding:
    image: Image.Image
    """The one that broke at the smallest budget; else the best attempt at the largest."""
    place: int
    """Of that budget, or one past the last."""
    attack: str | None = None
    controls: dict[str, Image.Image] = field(default_factory=dict)


class Ladder:
    def __init__(self, settings: AuditSettings, arena: Arena, transfer: ClassifierMethod | None) -> None:
        self._settings, self._arena, self._transfer = settings, arena, transfer
        self.budgets = settings.budgets()
        self.levels = [amounts.parse(eps, settings.norm) for eps in self.budgets]
        self._rivals = min(settings.targets, len(arena.model.classes) - 1)
        self._rounds = [
            Round("Auto-PGD", settings.steps),
            *(Round("targeted Auto-PGD", settings.target_steps, rival=rival) for rival in range(self._rivals)),
            Round(NOISE, 0, start="corner"),
            Round(FGSM, 1, "fgsm", "clean"),
            Round(DOUBLED, 2 * settings.steps, exact=True),
            *[Round(SQUARE, settings.squares, "squares", "corner")]
            * bool(settings.squares and settings.norm == "linf"),
        ]

    @property
    def attacks(self) -> set[str]:
        return {bout.name for bout in self._rounds} | ({TRANSFER} if self._transfer else set())

    def passes(self) -> tuple[float, float]:
        """About how many steps a picture takes if it breaks at once, and if it never does."""
        least = 5 + 10 * bool(self._transfer) + 5 * bool(self._settings.patch_area)
        most = sum(bout.steps * (0.4 if bout.update == "squares" else 1) for bout in self._rounds)
        return least, least + most + _SCOUT.steps * len(self.levels) + self._settings.patch_steps

    def climb(self, subjects: Sequence[Subject], labels: Sequence[int | None]) -> Generator[str, None, list[Finding]]:
        """Yield what is going on, after each step."""
        top, arena = len(self.levels), self._arena
        found = {subject.sample.stem: Finding(subject.image, top) for subject in subjects}
        quarries = arena.quarries(subjects, labels, self._rivals)

        def note(quarry: Quarry, attempt: Attempt, place: int, name: str) -> None:
            finding = found[quarry.subject.sample.stem]
            if attempt.broke and place < finding.place:
                finding.image, finding.place, finding.attack = attempt.image, place, name
            elif finding.place == top and name == _SCOUT.name:
                finding.image = attempt.image

        bouts = [(_SCOUT, place, top) for place in range(top)]
        bouts += [(bout, place, place + 1) for place in reversed(range(top)) for bout in self._rounds]
        for bout, place, standing in bouts:
            if left := [quarry for quarry in quarries if found[quarry.subject.sample.stem].place == standing]:
                fight = arena.fight(bout, left, arena.space(left, self.levels[place]))
                attempts = yield from retold(fight, f"{bout.name} at {self.budgets[place]}, on {len(left)}")
                for quarry, attempt in zip(left, attempts, strict=True):
                    note(quarry, attempt, place, bout.name)
        for name, wanted, attack in (
            (TRANSFER, self._transfer, self._transferred),
            (PATCH, self._settings.patch_area, self._patched),
        ):
            if wanted and quarries:
                for quarry, attempt in zip(quarries, (yield from retold(attack(quarries), name)), strict=True):
                    found[quarry.subject.sample.stem].controls[name] = attempt.image
                    if name == TRANSFER:
                        note(quarry, attempt, top - 1, name)
        return list(found.values())

    def _transferred(self, quarries: Sequence[Quarry]) -> Generator[None, None, list[Attempt]]:
        assert self._transfer
        images, size = list[Image.Image](), self._transfer.batch_size
        for first in range(0, len(quarries), size):
            attack, _ = self._transfer.assemble([quarry.subject for quarry in quarries[first : first + size]])
            for state in optimise(attack):
                best = state.best
                yield
            images += map(to_image, attack.perturbation.unstack(best))
        return list(map(Attempt, images, self._arena.fooled(quarries, images)))

    def _patched(self, quarries: Sequence[Quarry]) -> Generator[None, None, list[Attempt]]:
        space = self._arena.space(quarries, 255, "linf")
        space.confine([self._square(quarry.subject) for quarry in quarries])
        return self._arena.fight(Round(PATCH, self._settings.patch_steps), quarries, space)

    def _square(self, subject: Subject) -> Tensor:
        """A mask, anywhere within what the model sees."""
        size, dice = Size.of(subject.image), random.Random(subject.seed)
        shares = self._arena.model.window(size, self._arena.fit)
        left, top, right, bottom = (round(min(1, max(0, s)) * n) for s, n in zip(shares, 2 * size[::-1], strict=True))
        side = round(math.sqrt(self._settings.patch_area * (right - left) * (bottom - top)))
        side = max(1, min(side, right - left, bottom - top))
        across, down = dice.randint(left, max(left, right - side)), dice.randint(top, max(top, bottom - side))
        mask = torch.zeros(1, *size, dtype=torch.bool)
        mask[:, down : down + side, across : across + side] = True
        return mask
