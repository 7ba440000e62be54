"""CUDA graphs. With few pictures a card waits for Python to launch each kernel; a recorded pass is one launch."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from workbench.models.classifier import Classifier
from workbench.platforms import on_zero_gpu

Pass = Callable[[Tensor], Tensor]

PATIENCE = 20
"""Passes of one shape in a row. Recording costs about six."""


def replayed(model: Classifier, function: Pass) -> Pass:
    """`function` goes through `model`. Each of its passes must have its backward pass, if any, before the next.

    A user's module is never recorded, because it may decide or draw things on the host.
    """
    allowed = model.hardware.device.type == "cuda" and not on_zero_gpu()
    return Replay(function, record) if allowed and model.identity.library != "module" else function


@dataclass
class Replay:
    """Keeps one recording, since that holds all the activations of its pass."""

    function: Pass
    record: Callable[[Pass, Tensor], Pass]
    recorded: tuple[torch.Size, Pass] | None = field(default=None, init=False)
    _streak: tuple[torch.Size | None, int] = field(default=(None, 0), init=False)

    def __call__(self, x: Tensor) -> Tensor:
        if not (x.requires_grad and torch.is_grad_enabled()):
            return self.function(x)
        self._streak = x.shape, 1 + self._streak[1] * (self._streak[0] == x.shape)
        if self._streak[1] == PATIENCE and not (self.recorded and self.recorded[0] == x.shape):
            self.recorded = None
            self.recorded = x.shape, self._checked(x.detach().clone().requires_grad_())
        if self.recorded and self.recorded[0] == x.shape:
            return self.recorded[1](x).clone()
        return self.function(x)

    def _checked(self, example: Tensor) -> Pass:
        """The recording if it follows a new input as the function does, and else the function."""
        try:
            recording = self.record(self.function, example)
        except RuntimeError:
            return self.function
        x = example.detach().flip(-1).requires_grad_()
        gradients = [torch.autograd.grad(run(x)[:, 0].sum(), x)[0].flatten() for run in (self.function, recording)]
        return recording if torch.cosine_similarity(gradients[0], gradients[1], 0, 1e-30) > 0.95 else self.function


def record(function: Pass, example: Tensor) -> Pass:
    """Raise a RuntimeError, before a recording could be spoilt, if the function waits for the card."""
    with torch.cuda.device(example.device), warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
        try:
            function(example.detach())
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return torch.cuda.make_graphed_callables(function, (example,))  # type: ignore[return-value]
