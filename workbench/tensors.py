"""What the engine and the models both need of torch."""

from typing import Any

import torch
from torch import Tensor


def sent(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Numbers from the host. `torch.tensor(..., device=...)` and a plain `.to` would wait for the card's queue."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=device.type not in ("cpu", "mps"))


def backward_graph(output: Tensor, source: Tensor) -> dict[Any, list[Any]]:
    """Each autograd node from `output` back to `source`, with the nodes that it reads."""
    reads: dict[Any, list[Any]] = {}
    waiting: list[Any] = [output.grad_fn] if output.grad_fn else []
    while waiting:
        if (node := waiting.pop()) not in reads:
            reads[node] = [] if node is source.grad_fn else [earlier for earlier, _ in node.next_functions if earlier]
            waiting += reads[node]
    return reads
