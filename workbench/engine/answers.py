"""What counts as better for a vision-language model: its answers, over many prompts."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.engine.loop import Score
from workbench.engine.masking import Mask
from workbench.engine.objectives import log_odds
from workbench.engine.prompting import Deck, PromptShifts
from workbench.engine.rows import Rows
from workbench.tensors import sent
from workbench.tokens import Logits, Tokens

# Validation costs a forward pass over its prompts, so it waits until training looks this good.
_PROMISING = 0.75
# How far each validation answer's logits must lead. That leaves room for prompts harder than any in
# the set, and for what separates the tuned path from the stock one.
_MARGIN = 1.5
# CIA's weights for the image's positions, the prompt's, and the answer's (Yang et al. 2024).
_INJECTION = 0.24, 0.16, 0.60

Answers = Callable[[Sequence[str]], list[list[Tokens]]]
"""For each prompt, its answers that count. Every prompt has equally many."""


class Reader(Protocol):
    def see(self, x: Tensor, layers: Sequence[int] | None = None) -> Any: ...

    def logits(
        self,
        seen: Any,
        prompts: Sequence[str],
        answers: Sequence[Tokens],
        shifts: dict[str, Tensor] | None = None,
        everywhere: bool = False,
    ) -> Logits: ...


@dataclass(frozen=True)
class ValueTerm:
    """D-UAP: turn each attention head's value vectors towards a reference's, or with a negative weight, away."""

    layers: Sequence[int]
    reference: Tensor
    weight: float

    def __call__(self, seen: Any) -> Tensor:
        return self.weight * (1 - F.cosine_similarity(seen.inside.values, self.reference)).sum()


@dataclass(frozen=True)
class Goal:
    """What one image should do: draw given answers if `targeted`, and anything else otherwise."""

    model: Reader
    answers: Answers
    targeted: bool
    injected: bool = False
    """CIA: ask for the answer's tokens at the image's and the prompt's positions too."""
    term: ValueTerm | None = None

    def see(self, x: Tensor) -> Any:
        return self.model.see(x, self.term.layers if self.term else None)

    def train(self, seen: Any, deck: Deck, shifts: PromptShifts | None) -> tuple[Tensor, Tensor, Tensor]:
        """The loss to lower on the next prompts, and the losses and leads of those that are a fair sample."""
        prompts, repeated = deck.deal()
        losses, leads, logits = self._score(seen, prompts, shifts.of(prompts) if shifts else None, self.injected)
        deck.note(prompts, losses.detach())
        loss = losses.mean()
        if self.injected:
            assert logits.image is not None
            assert logits.prompts is not None
            *said, _ = answer = self.answers(prompts[:1])[0][0]
            echoes = [
                F.cross_entropy(rows, sent([said[n % len(said)] for n in range(len(rows))], rows.device))
                for rows in (logits.image, logits.prompts)
            ]
            loss = torch.stack([*echoes, loss / len(answer)]) @ sent(_INJECTION, loss.device)
        return loss + self.term(seen) if self.term else loss, losses[repeated:].detach(), leads[repeated:]

    @torch.no_grad()
    def validate(self, seen: Any, prompts: Sequence[str], at_once: int) -> tuple[Tensor, Tensor]:
        batches = (prompts[start : start + at_once] for start in range(0, len(prompts), at_once))
        losses, leads, _ = zip(*(self._score(seen, batch) for batch in batches), strict=True)
        return torch.cat(losses), torch.cat(leads)

    def _score(
        self, seen: Any, prompts: Sequence[str], shifts: dict[str, Tensor] | None = None, everywhere: bool = False
    ) -> tuple[Tensor, Tensor, Logits]:
        """Each prompt's loss, and its lead in logits, which is positive where the attack succeeds.

        Greedy decoding gives an answer exactly when each of its tokens leads, so none is needed.
        """
        choices = self.answers(prompts)
        asked = [prompt for prompt, options in zip(prompts, choices, strict=True) for _ in options]
        answers = [answer for options in choices for answer in options]
        logits = self.model.logits(seen, asked, answers, shifts, everywhere)
        tokens = sent([token for answer in answers for token in answer], logits.answers.device)
        odds, leads = log_odds(logits.answers, tokens)

        def by_answer(values: Tensor, padding: float) -> Tensor:
            rows = list(values.split([len(answer) for answer in answers]))
            return torch.nn.utils.rnn.pad_sequence(rows, True, padding).view(len(prompts), len(choices[0]), -1)

        cross_entropy = -by_answer(F.logsigmoid(odds), 0).sum(2).logsumexp(1)
        lead = by_answer(leads, math.inf).amin(2).amax(1)
        if self.targeted:
            return cross_entropy, lead, logits
        # The logarithm keeps the prompts that are already won from drowning out the others.
        return -cross_entropy.log1p(), -lead, logits


@dataclass
class SemanticStart:
    """For its first steps, an attack only brings the vision encoder's features near a reference's."""

    features: Tensor
    steps_left: int

    def distance(self, seen: Any) -> Tensor:
        """The mean squared difference, with a gradient scaled up so that fp16 does not round it to nothing."""
        total = F.mse_loss(seen.inside.features, self.features, reduction="sum")
        return total.detach() / self.features.numel() + (total - total.detach()) / len(self.features)


@dataclass
class AnswerObjective:
    """One image, on its way to a goal."""

    goal: Goal
    deck: Deck
    validation: Sequence[str]
    shifts: PromptShifts | None = None
    start: SemanticStart | None = None
    mask: Mask | None = None
    """With MAP, a step is not judged by what it was shown."""
    seen: Any = field(default=None, init=False)
    """The latest vision pass."""
    _recent: deque[list[float]] = field(init=False)
    _steps_to_validation: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._recent = deque(maxlen=max(6, self.deck.size - self.deck.repeats))

    def __call__(self, x: Tensor, rows: Rows) -> Score:
        if self.start and self.start.steps_left > 0:
            self.start.steps_left -= 1
            self.seen = self.goal.model.see(x, ())
            distance = self.start.distance(self.seen)
            return _score(distance, 0, 8 + math.atan(distance.item()), False)

        self.seen = self.goal.see(x)
        total, losses, leads = self.goal.train(self.seen, self.deck, self.shifts)
        self._recent.extend(torch.stack([losses, leads > 0], 1).tolist())  # The step's one read from the device.
        loss, success = (sum(column) / len(column) for column in zip(*self._recent, strict=True))

        # A validated step ranks by its failures, and ahead of every step that was not worth validating.
        rank, done = 4 + (1 / (1 + rows.step) if self.mask else math.atan(loss)), False
        self._steps_to_validation -= 1
        if success >= _PROMISING and self._steps_to_validation <= 0:
            self._steps_to_validation = math.ceil(len(self.validation) / (4 * self.deck.size))
            with torch.no_grad():
                whole = self.goal.see(self.mask.unmasked) if self.mask else self.seen
            unseen_losses, unseen_leads = self.goal.validate(whole, self.validation, max(8, 2 * self.deck.size))
            done = success == 1 and bool((unseen_leads > _MARGIN).all())
            success = (unseen_leads > 0).float().mean().item()
            rank = 1 - success + 0.01 * math.atan(unseen_losses.mean().item())
        return _score(total, success, rank, done)


def _score(loss: Tensor, success: float, rank: float, done: bool) -> Score:
    return Score(loss[None], *(sent([value], loss.device) for value in (success, rank, done)))
