"""The pictures behind a patch or a universal perturbation: to train on, to stop on, and to report on."""

import hashlib
import math
import random
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import torch
from PIL import Image
from torch import Tensor

from workbench.errors import InputError
from workbench.images import read_image
from workbench.models.twin import to_tensor
from workbench.samples import Sample, file_sha256

_HELD_OUT = 0.1
_MOST_HELD_OUT = 100
_FEW = 20
"""With fewer training pictures, their variety has to come from cropping and recolouring."""
_KEPT_IN_MEMORY = 512
_CANDIDATES, _LEAST_WORTH, _UNKNOWN_WORTH = 256, 0.015, 0.2


@dataclass(frozen=True)
class Split:
    train: list[Sample]
    validation: list[Sample]
    test: list[Sample]
    digest: str
    trained_on: list[str]
    """The SHA-256 of each picture that is not for the test."""
    unreadable: list[str]

    @classmethod
    def of(cls, samples: list[Sample], test: list[Sample] | None, seed: int) -> Self:
        """Hold out a tenth each to validate and to test on. Copies of a file never lie in two sets."""
        taken = {file_sha256(sample.path) for sample in test or []}
        distinct = {digest: s for s in samples if (digest := file_sha256(s.path)) not in taken}
        rest = random.Random(seed).sample(list(distinct.values()), len(distinct))
        unreadable: list[str] = []

        def readable(count: int) -> list[Sample]:
            found: list[Sample] = []
            while rest and len(found) < count:
                try:
                    read_image((sample := rest.pop()).path, 8)
                    found.append(sample)
                except InputError as error:
                    unreadable.append(str(error))
            return found

        share = min(_MOST_HELD_OUT, max(1, round(_HELD_OUT * len(rest))))
        test = test or readable(share)
        # Where none can be spared, validation gets crops of its own from the training pictures.
        validation = readable(share) if len(rest) >= _FEW else []
        train = readable(1) + rest
        if not train:
            why = unreadable[0] if unreadable else "The judge needs other pictures than training has, so give a folder."
            raise InputError(f"No background is left to train on. {why}")
        digest = hashlib.sha256(repr([*distinct, *sorted(taken)]).encode()).hexdigest()
        held_out = set(test)
        trained_on = [sha256 for sha256, sample in distinct.items() if sample not in held_out]
        return cls(train, validation or train, test, digest, trained_on, unreadable)


@dataclass
class Backgrounds:
    """Deals random crops. Pictures are read when first drawn, and one that cannot be is noted and dropped."""

    samples: list[Sample]
    side: int
    """The largest frame that will be asked for."""
    unreadable: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.samples = list(self.samples)
        self._dealt: list[Sample] = []
        self._noted: list[tuple[list[Sample], Tensor]] = []
        self._worths: dict[Sample, float] = {}
        self._few = len(self.samples) < _FEW
        self._read = lru_cache(_KEPT_IN_MEMORY)(lambda path: read_image(path, (4 if self._few else 2) * self.side))

    def frames(self, dice: random.Random, count: int, size: tuple[int, int]) -> Tensor:
        for dealt, worths in self._noted:  # Read only now, so that the step which gave them did not wait.
            for sample, worth in zip(dealt, worths.tolist(), strict=True):
                self._worths[sample] = (self._worths.get(sample, worth) + worth) / 2
        self._dealt, self._noted = [], []
        return torch.stack([self._frame(dice, size) for _ in range(count)])

    def note(self, worths: Tensor) -> None:
        """Say how much the latest frames had to teach, from 0 to 1. Their pictures then come up accordingly."""
        self._noted.append((self._dealt, worths))

    def _choice(self, dice: random.Random) -> Sample:
        if not self._worths:
            return dice.choice(self.samples)
        candidates = dice.choices(self.samples, k=_CANDIDATES)
        return dice.choices(candidates, [_LEAST_WORTH + self._worths.get(c, _UNKNOWN_WORTH) for c in candidates])[0]

    def _picture(self, dice: random.Random) -> Image.Image:
        while True:
            sample = self._choice(dice)
            try:
                picture = self._read(sample.path)
            except InputError as error:
                self.samples.remove(sample)
                if not self.samples:
                    raise
                self.unreadable.append(str(error))
            else:
                self._dealt.append(sample)
                return picture

    def _frame(self, dice: random.Random, size: tuple[int, int]) -> Tensor:
        picture = self._picture(dice)
        scale = math.exp(dice.uniform(math.log(0.3 if self._few else 0.8), 0))
        # Anywhere from the picture's own proportions, squashed, to a square crop of it.
        squareness = dice.random()
        width, height = (scale * (side + squareness * (min(picture.size) - side)) for side in picture.size)
        left, top = dice.uniform(0, picture.width - width), dice.uniform(0, picture.height - height)
        box = left, top, min(left + width, picture.width), min(top + height, picture.height)
        frame = to_tensor(picture.resize(size, Image.Resampling.BILINEAR, box))
        if self._few and dice.random() < 0.5:
            frame = frame[dice.sample(range(3), 3)] ** math.exp(dice.uniform(-0.5, 0.5))
        return frame.flip(2) if dice.random() < 0.5 else frame
