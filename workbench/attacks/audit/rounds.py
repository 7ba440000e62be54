"""One attack on some pictures, in which only the stock model can say that a picture is broken."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from workbench.attacks.base import Subject
from workbench.engine.loop import Attack, Score, optimise
from workbench.engine.objectives import log_odds, logit_ratio
from workbench.engine.perturbations import L2, Linf, PerImage
from workbench.engine.rows import Rows
from workbench.engine.updates import AutoPgd, RandomSquares, Steepest, Update
from workbench.images import Size
from workbench.models.classifier import Classifier
from workbench.models.twin import to_image, to_levels

# The twin is off by a level or two, so the stock model is asked a little before the twin is fooled.
_NEARLY = 0.1


class Round(NamedTuple):
    name: str
    steps: int
    update: Literal["apgd", "squares", "fgsm"] = "apgd"
    start: Literal["clean", "noise", "corner"] = "noise"
    rival: int | None = None
    """Aim at the clean picture's next best class, or the one after it, and so on."""
    exact: bool = False


class Quarry(NamedTuple):
    subject: Subject
    label: int
    rivals: list[int]


class Attempt(NamedTuple):
    image: Image.Image
    broke: bool


@dataclass
class Arena:
    model: Classifier
    fit: str
    norm: str
    gives_probabilities: bool = False

    def __post_init__(self) -> None:
        self._exact = self.model.in_fp32()

    def quarries(self, subjects: Sequence[Subject], labels: Sequence[int | None], rivals: int) -> list[Quarry]:
        """The pictures that the model has right. One with no label has its prediction for one."""
        logits = self.model.stock_logits([subject.image for subject in subjects], self.fit)
        orders = logits.argsort(dim=1, descending=True, stable=True)[:, : 1 + rivals].tolist()
        return [
            Quarry(subject, top, others)
            for subject, label, (top, *others) in zip(subjects, labels, orders, strict=True)
            if label in (None, top)
        ]

    def fooled(self, quarries: Sequence[Quarry], images: Sequence[Image.Image]) -> list[bool]:
        tops = self.model.stock_logits(images, self.fit).argmax(1).tolist() if images else []
        return [top != quarry.label for top, quarry in zip(tops, quarries, strict=True)]

    def space(self, quarries: Sequence[Quarry], eps: float, norm: str | None = None) -> PerImage:
        images = [to_levels(quarry.subject.image).to(self.model.hardware.device) for quarry in quarries]
        return {"linf": Linf, "l2": L2}[norm or self.norm](images, eps)

    def logits(self, quarries: Sequence[Quarry], exact: bool = False) -> Callable[[Tensor, Tensor], Tensor]:
        model = self._exact if exact else self.model
        twin = model.twin([Size.of(quarry.subject.image) for quarry in quarries], self.fit)

        def logits(x: Tensor, members: Tensor) -> Tensor:
            # The second term keeps a model that blocks its gradient within the graph.
            outputs = model.logits(twin(x, members)) + 0 * x[:, 0, 0, :1]
            return outputs.clamp(min=1e-37).log() if self.gives_probabilities else outputs

        return logits

    def fight(self, bout: Round, quarries: Sequence[Quarry], space: PerImage) -> Generator[None, None, list[Attempt]]:
        """Yield after each step."""
        seeds = [hash((quarry.subject.seed, bout.steps, bout.rival or 0)) % 2**32 for quarry in quarries]
        start = torch.zeros_like(space.clean)
        if bout.start != "clean":
            start = space.noise([torch.Generator().manual_seed(seed) for seed in seeds])
            start = space.eps * space.steepest(start) if bout.start == "corner" else start
        updates: dict[str, Callable[[], Update]] = {
            "apgd": lambda: AutoPgd(space, bout.steps),
            "squares": lambda: RandomSquares(space, bout.steps, seeds),
            "fgsm": lambda: Steepest(lambda gradient: space.eps * space.steepest(gradient)),
        }
        objective = _Confirmed(self, bout, quarries, space)
        attack = Attack(space, [], objective, updates[bout.update](), start, bout.steps, lambda _: 1, early_stop=True)
        for state in optimise(attack):
            images, broken = state.best, state.success
            yield
        return [Attempt(to_image(i), bool(b)) for i, b in zip(space.unstack(images), broken.tolist(), strict=True)]


class _Confirmed:
    def __init__(self, arena: Arena, bout: Round, quarries: Sequence[Quarry], space: PerImage) -> None:
        self._arena, self._quarries, self._shapes = arena, quarries, space.shapes
        self._logits, self._learns = arena.logits(quarries, bout.exact), bout.update != "squares"
        device = space.clean.device
        self._labels = torch.tensor([quarry.label for quarry in quarries], device=device)
        self._rivals = None
        if bout.rival is not None:
            self._rivals = torch.tensor([quarry.rivals[bout.rival] for quarry in quarries], device=device)

    def __call__(self, x: Tensor, rows: Rows) -> Score:
        with torch.set_grad_enabled(self._learns):
            logits, labels = self._logits(x, rows.members), self._labels[rows.members]
        loss, lead = log_odds(logits, labels)  # It orders points, and steps, as the cross-entropy does.
        if self._rivals is not None:
            loss = logit_ratio(logits, labels, self._rivals[rows.members])
        done = torch.zeros_like(lead, dtype=torch.bool)
        if near := (lead < _NEARLY).nonzero()[:, 0].tolist():
            places, levels = [rows.places[row] for row in near], (255 * x.detach()[near]).round()
            images = [
                to_image(one[:, : self._shapes[p][1], : self._shapes[p][2]])
                for one, p in zip(levels, places, strict=True)
            ]
            done[near] = done.new_tensor(self._arena.fooled([self._quarries[place] for place in places], images))
        return Score(loss, done, lead, done)
