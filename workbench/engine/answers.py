"""What counts as better for a vision-language model: its answers, over many prompts."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.engine.loop import Score
from workbench.engine.objectives import log_odds

Tokens = tuple[int, ...]

# Validation costs a forward pass over its prompts, so it waits until training looks this good.
_PROMISING = 0.75
# How far each validation answer's logits must lead. That leaves room for prompts harder than any in
# the set, and for what separates the tuned path from the stock one.
_MARGIN = 1.5
_VALIDATION_BATCH = 32


class Reader(Protocol):
    def see(self, x: Tensor) -> Any: ...

    def logits(
        self, seen: Any, prompts: Sequence[str], answers: Sequence[Tokens], shifts: dict[str, Tensor] | None = None
    ) -> Tensor: ...


@dataclass
class PromptShifts:
    """CroPA's second variable: a shift of each prompt's embeddings that works against the image."""

    blank: Callable[[str], Tensor]
    every: int
    step_size: float
    limit: float
    _shifts: dict[str, Tensor] = field(default_factory=dict)
    _in_use: dict[str, Tensor] = field(default_factory=dict)

    def of(self, prompts: Sequence[str]) -> dict[str, Tensor]:
        self._in_use = {p: self._shifts.setdefault(p, self.blank(p).requires_grad_()) for p in prompts}
        return self._in_use

    def variables(self, step: int) -> list[Tensor]:
        return list(self._in_use.values()) if (step + 1) % self.every == 0 else []

    @torch.no_grad()
    def ascend(self, variables: Sequence[Tensor], gradients: Sequence[Tensor]) -> None:
        for shift, gradient in zip(variables, gradients, strict=True):
            shift.add_(self.step_size * gradient.sign()).clamp_(-self.limit, self.limit)


@dataclass
class Deck:
    """Deals training prompts: fresh ones, and up to `repeats` of those that did worse than their batch."""

    fresh: Iterator[str]
    size: int
    repeats: int = 0
    _hard: dict[str, None] = field(default_factory=dict)

    def deal(self) -> tuple[list[str], int]:
        """Return the prompts, and how many at their start are repeats."""
        hand = dict.fromkeys(islice(self._hard, self.repeats))
        repeated = len(hand)
        while len(hand) < self.size:
            hand[next(self.fresh)] = None
        return list(hand), repeated

    def note(self, prompts: Sequence[str], losses: Sequence[float]) -> None:
        """Put the hard prompts at the back of the line for repeats, and release the others."""
        mean = sum(losses) / len(losses)
        for prompt, loss in zip(prompts, losses, strict=True):
            self._hard.pop(prompt, None)
            if loss > mean:
                self._hard[prompt] = None


@dataclass
class AnswerObjective:
    """Make one image draw given answers if `targeted`, and anything else otherwise."""

    model: Reader
    answers: Callable[[Sequence[str]], list[list[Tokens]]]
    """For each prompt, its answers that count. Every prompt has equally many."""
    targeted: bool
    deck: Deck
    validation: Sequence[str]
    shifts: PromptShifts | None = None
    seen: Any = field(default=None, init=False)
    """The latest vision pass."""
    _recent: deque[tuple[float, float]] = field(init=False)
    _steps_to_validation: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._recent = deque(maxlen=max(6, self.deck.size - self.deck.repeats))

    def __call__(self, x: Tensor, members: Tensor) -> Score:
        self.seen = self.model.see(x)
        prompts, repeated = self.deck.deal()
        losses, leads = self._score(prompts, self.shifts.of(prompts) if self.shifts else None)
        self.deck.note(prompts, losses.tolist())
        # Only the fresh prompts are a fair sample.
        self._recent.extend(zip(losses[repeated:].tolist(), (leads[repeated:] > 0).tolist(), strict=True))
        loss, success = (sum(column) / len(column) for column in zip(*self._recent, strict=True))

        # A validated step ranks by its failures, and ahead of every step that was not worth validating.
        rank, done = 4 + math.atan(loss), False
        self._steps_to_validation -= 1
        if success >= _PROMISING and self._steps_to_validation <= 0:
            self._steps_to_validation = math.ceil(len(self.validation) / (4 * self.deck.size))
            unseen_losses, unseen_leads = self._validate()
            done = success == 1 and bool((unseen_leads > _MARGIN).all())
            success = (unseen_leads > 0).float().mean().item()
            rank = 1 - success + 0.01 * math.atan(unseen_losses.mean().item())
        return Score(losses.mean()[None], *(torch.tensor([v], device=x.device) for v in (success, rank, done)))

    @torch.no_grad()
    def _validate(self) -> tuple[Tensor, Tensor]:
        starts = range(0, len(self.validation), _VALIDATION_BATCH)
        losses, leads = zip(*(self._score(self.validation[i : i + _VALIDATION_BATCH]) for i in starts), strict=True)
        return torch.cat(losses), torch.cat(leads)

    def _score(self, prompts: Sequence[str], shifts: dict[str, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Each prompt's loss, and its lead in logits, which is positive where the attack succeeds.

        Greedy decoding gives an answer exactly when each of its tokens leads, so none is needed.
        """
        choices = self.answers(prompts)
        asked = [prompt for prompt, options in zip(prompts, choices, strict=True) for _ in options]
        answers = [answer for options in choices for answer in options]
        logits = self.model.logits(self.seen, asked, answers, shifts)
        odds, leads = log_odds(logits, torch.tensor([t for answer in answers for t in answer], device=logits.device))

        def by_answer(values: Tensor, padding: float) -> Tensor:
            rows = list(values.split([len(answer) for answer in answers]))
            return torch.nn.utils.rnn.pad_sequence(rows, True, padding).view(len(prompts), len(choices[0]), -1)

        cross_entropy = -by_answer(F.logsigmoid(odds), 0).sum(2).logsumexp(1)
        lead = by_answer(leads, math.inf).amin(2).amax(1)
        if self.targeted:
            return cross_entropy, lead
        # The logarithm keeps the prompts that are already won from drowning out the others.
        return -cross_entropy.log1p(), -lead
