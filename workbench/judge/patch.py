"""The judge of a patch: the saved file, pasted by Pillow on 8-bit pictures, and the stock model."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from PIL import Image

from workbench.judge.camera import photograph
from workbench.judge.verdicts import PatchTrial, Sweep
from workbench.models.classifier import Classifier
from workbench.placement import Placement, Pose, Protocol, paste

_SCALES = (0.4, 0.6, 0.8, 1, 1.25, 1.5)
_ANGLES = range(0, 360, 45)
_GRID = (0, 0.25, 0.5, 0.75, 1)
_BATCH = {"cpu": 8}


class Aim(NamedTuple):
    """A model, and the class that it is to choose."""

    model: Classifier
    target: int


class _Case(NamedTuple):
    placement: Placement
    camera_seed: int
    control: bool = False
    sweep: Sweep | None = None


@dataclass
class PatchJudge:
    aims: Sequence[Aim]
    patch: Image.Image
    protocol: Protocol
    fit: str
    seed: int
    control: bool = True

    def __post_init__(self) -> None:
        # At the size that it is placed at: noise that was shrunk would be plain grey.
        pose = Pose.centred(self.patch.size, self.protocol.side, 0)
        colours = np.random.default_rng(self.seed).integers(0, 256, (pose.height, pose.width, 3), dtype=np.uint8)
        self._noise = Image.fromarray(colours)
        self._noise.putalpha(self.patch.getchannel("A").resize(self._noise.size))

    def trials(
        self, picture: Image.Image, name: str, placements: int, sweeps: int
    ) -> Iterator[tuple[PatchTrial, Image.Image]]:
        """Yield each trial on one picture, with the scene that the model was shown."""
        for number, (model, target) in enumerate(self.aims):
            background = model.as_input(picture, self.fit)
            was = int(model.stock_logits([background], "squash").argmax())
            cases = self._cases(name, placements, sweeps, model.frame)
            while batch := list(islice(cases, _BATCH.get(model.hardware.device.type, 64))):
                scenes = [self._scene(background, case) for case in batch]
                rows = model.stock_logits(scenes, "squash").softmax(1)
                for case, scene, row in zip(batch, scenes, rows, strict=True):
                    now = int(row.argmax())
                    trial = PatchTrial(
                        model=number,
                        control=case.control,
                        sweep=case.sweep,
                        **{key: round(getattr(case.placement, key), 3) for key in ("side", "angle", "x", "y")},
                        clean=model.classes.names[was],
                        adversarial=model.classes.names[now],
                        target_probability=row[target].item(),
                        success=now == target,
                        already=was == target,
                    )
                    yield trial, scene

    def _cases(self, name: str, placements: int, sweeps: int, frame: tuple[int, int]) -> Iterator[_Case]:
        """The noise gets the patch's own placements, and the rows of a sweep differ only in what is swept."""
        dice = random.Random(f"judge {self.seed} {name}")
        for _ in range(placements):
            case = _Case(self.protocol.draw(dice), dice.getrandbits(32))
            yield from (case, case._replace(control=True))[: 1 + self.control]
        sides = sorted({max(1, round(scale * self.protocol.side)) for scale in _SCALES})
        turned = self.protocol.turn == "any"
        sides = [side for side in sides if fits(self.patch.size, side, turned, frame)]
        for _ in range(sweeps):
            drawn, seed = self.protocol.draw(dice), dice.getrandbits(32)
            yield from (_Case(drawn._replace(side=side), seed, sweep="size") for side in sides)
            yield from (_Case(drawn._replace(angle=angle), seed, sweep="angle") for angle in _ANGLES)
            yield from (_Case(drawn._replace(x=x, y=y), seed, sweep="position") for y, x in product(_GRID, _GRID))

    def _scene(self, background: Image.Image, case: _Case) -> Image.Image:
        patch = self._noise if case.control else self.patch
        if self.protocol.camera:
            return photograph(patch, background, case.placement, random.Random(case.camera_seed))
        return paste(patch, background, case.placement.pose(patch.size, background.size))


def fits(shape: tuple[int, int], side: int, turned: bool, frame: tuple[int, int]) -> bool:
    """Whether a patch lies wholly inside a frame, at any angle if `turned`."""
    pose = Pose.centred(shape, side, 0)
    return bool((np.hypot(pose.width, pose.height) if turned else side) <= min(frame))
