"""Looking inside a vision encoder: its features, and its attention heads' value vectors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from workbench.models.layers import watching


class Inside(NamedTuple):
    features: Tensor
    values: Tensor
    """A row for each head of each chosen layer, with its value vectors for all tokens end to end."""


def value_layers(vision: nn.Module) -> list[tuple[nn.Module, int]]:
    """Each layer's projection to values, with how many outputs share it: itself, or queries and keys before it."""
    names = {"v_proj": 1, "qkv": 3}
    return [(module, names[last]) for name, module in vision.named_modules() if (last := name.split(".")[-1]) in names]


@contextmanager
def tapped(vision: Any, layers: Sequence[int], device: torch.device) -> Iterator[Callable[[], Inside]]:
    """Watch the passes made inside the block, and give a function that afterwards joins what they showed."""
    heads = getattr(vision.config, "num_attention_heads", None) or vision.config.num_heads
    chosen = [value_layers(vision)[layer] for layer in layers]
    features: list[Tensor] = []
    outputs: list[list[Tensor]] = [[] for _ in chosen]

    def joined(passes: list[Tensor]) -> Tensor:
        return torch.cat([tensor.flatten(0, -2).to(device, torch.float32) for tensor in passes])

    def inside() -> Inside:
        values = [
            joined(passes).chunk(shared, 1)[-1].unflatten(1, (heads, -1)).transpose(0, 1).flatten(1)
            for passes, (_, shared) in zip(outputs, chosen, strict=True)
        ]
        return Inside(joined(features), torch.cat(values) if values else torch.empty(0, 0))

    # The hooks only keep what they see: a computation in one would upset a layer that is recomputed.
    with (
        watching([(features, vision)], lambda kept, output: kept.append(output.last_hidden_state)),
        watching(zip(outputs, (module for module, _ in chosen), strict=True), list.append),
    ):
        yield inside
