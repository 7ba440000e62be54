"""Changes to the backward pass alone. The model computes what it did, and its gradient tells less of its quirks."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.engine.rows import Rows
from workbench.tensors import backward_graph


@dataclass(frozen=True)
class Smoothed:
    """TIM (Dong et al. 2019), as a view: the gradient is blurred by a Gaussian that reaches three deviations."""

    side: int

    def __call__(self, x: Tensor, _: Rows) -> Tensor:
        x = x.view_as(x)
        if x.requires_grad:
            x.register_hook(self._blur)
        return x

    def _blur(self, gradient: Tensor) -> Tensor:
        taps = (-torch.linspace(-3, 3, self.side, device=gradient.device).square() / 2).softmax(0)
        for shape in ((-1, 1), (1, -1)):
            kernel = taps.view(shape).expand(gradient.shape[1], 1, -1, -1)
            gradient = F.conv2d(gradient, kernel, padding=[side // 2 for side in kernel.shape[2:]], groups=len(kernel))
        return gradient


def favour_skips(output: Tensor, source: Tensor, decay: float) -> int:
    """SGM (Wu et al. 2020): weaken the gradient through each residual branch between two tensors, and count those.

    They are found in the autograd graph, so any architecture will do. A residual block is a sum of
    which one term, the shortcut, has other uses, and the other term has none.
    """
    reads, found = backward_graph(output, source), 0
    uses = Counter(earlier for nodes in reads.values() for earlier in nodes)
    for node in reads:
        if node.name() == "AddBackward0" and len(reads[node]) == 2:
            is_branch = [uses[term] == 1 for term in reads[node]]
            if sum(is_branch) == 1:
                node.register_hook(partial(_weakened, is_branch, decay))
                found += 1
    return found


def _weakened(is_branch: list[bool], decay: float, gradients: tuple[Tensor, ...], _: object) -> tuple[Tensor, ...]:
    return tuple(decay * g if branch else g for g, branch in zip(gradients, is_branch, strict=True))
