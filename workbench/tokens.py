"""What a language model and the loop say to each other."""

from typing import NamedTuple

from torch import Tensor

Tokens = tuple[int, ...]


class Logits(NamedTuple):
    """In fp32, a row for each position. The last two are there only if asked for."""

    answers: Tensor
    """The rows that predict each token of each answer, one answer after another."""
    image: Tensor | None = None
    prompts: Tensor | None = None
