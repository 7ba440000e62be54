"""What a run needs from a kind of attack, and the assembly of parts that the kinds share."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks.masks import masks
from workbench.attacks.settings import BudgetSettings
from workbench.engine.loop import Attack, Objective, Rival
from workbench.engine.perturbations import L2, Linf, PerImage
from workbench.engine.updates import Adam, AutoPgd, Momentum, Steepest, Update
from workbench.images import Size
from workbench.judge.verdicts import Verdict
from workbench.models.classifier import Classifier
from workbench.models.twin import to_levels
from workbench.models.vlm import Vlm
from workbench.samples import Sample


@dataclass(frozen=True)
class Subject:
    """A clean picture that is about to be attacked."""

    sample: Sample
    image: Image.Image
    seed: int
    steps_done: int = 0
    so_far: Image.Image | None = None
    """Where an interrupted attack had got to."""

    @classmethod
    def of(cls, sample: Sample, image: Image.Image, seed: int) -> Self:
        """Give the picture a seed of its own, so that its result does not depend on the others."""
        return cls(sample, image, zlib.crc32(sample.stem.encode(), seed))


@dataclass(frozen=True)
class Saved:
    """A picture's two files, as the judge gets them."""

    stem: str
    clean: Path
    adversarial: Path
    in_detail: bool
    earlier: dict[int, Path]
    """The adversarial image as it was at some steps."""
    arms: dict[str, Path]
    """The images of the attacks that ran alongside."""
    steps: int


Judge = Callable[[Sequence[Saved]], Iterator[Verdict]]
Companion = Iterator[dict[str, Tensor]]
"""Another attack on the same pictures. For each state of the main one, it gives its images by stem."""
Glimpse = Callable[[Tensor], list[tuple[str, str]]]
"""From a batch, in levels, to what the tuned model makes of its first image."""


class Method(ABC):
    """One kind of attack, with its model loaded and its inputs checked."""

    model: Classifier | Vlm
    samples: list[Sample]
    batch_size: int = 1
    snapshot_every: int = 0
    """Also save the image at every so many steps."""
    snapshots_of: Container[str] | None = None
    """Of these stems only."""
    inputs: Any = None
    """Whatever else the result depends on and the settings only point to, such as a file's contents."""

    @abstractmethod
    def assemble(self, subjects: Sequence[Subject]) -> tuple[Attack, Glimpse]: ...

    @abstractmethod
    def judge(self, files: Sequence[Saved]) -> Iterator[Verdict]: ...

    def alongside(self, subjects: Sequence[Subject]) -> dict[str, Companion]:
        return {}

    def scores(self) -> tuple[float, ...]:
        """What to chart beside the loss, at the latest step."""
        return ()

    def economise(self) -> str | None:
        """Need less memory from now on, and say how. None when there is nothing left to give up."""
        return None

    @property
    def prompts_per_step(self) -> int | None:
        return None

    def can_share_batch(self, one: Image.Image, other: Image.Image) -> bool:
        return True


def space_for(settings: BudgetSettings, subjects: Sequence[Subject], device: torch.device) -> PerImage:
    images = [to_levels(subject.image).to(device) for subject in subjects]
    return {"linf": Linf, "l2": L2}[settings.norm](images, settings.eps_levels)


def assemble(
    settings: BudgetSettings,
    subjects: Sequence[Subject],
    space: PerImage,
    input_size: Size | None,
    objective: Objective,
    start: Callable[[PerImage], Tensor] | None = None,
    rival: Rival | None = None,
) -> Attack:
    """Add the start, the update and the mask that the settings name."""
    done, device = subjects[0].steps_done, space.clean.device
    updates: dict[str, Update] = {
        "steepest": Steepest(space.steepest),
        "momentum": Momentum(space.steepest, settings.momentum),
        "adam": Adam(space.unit, settings.momentum),
        "apgd": AutoPgd(space, settings.steps - done),
    }
    if done:
        first = space.stack([to_levels(s.so_far or s.image).to(device) for s in subjects]) - space.clean
    elif start:
        first = start(space)
    elif settings.start in ("clean", "semantic"):
        first = torch.zeros_like(space.clean)
    else:
        first = space.noise([torch.Generator().manual_seed(subject.seed) for subject in subjects])
    return Attack(
        space,
        masks(settings, space, settings.steps, input_size),
        objective,
        updates[settings.update],
        first,
        settings.steps - done,
        lambda step: (
            1 if settings.update == "apgd" else settings.step_levels / (1 + settings.step_decay * (done + step))
        ),
        settings.early_stop,
        settings.keep == "last",
        rival,
        [subject.seed for subject in subjects],
        done,
    )
