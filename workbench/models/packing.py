"""Many token sequences as one: a tree in which a shared beginning is computed once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.tensors import sent


@dataclass(frozen=True)
class Packed:
    ids: Tensor
    positions: Tensor
    ancestors: Tensor
    """`ancestors[i, j]` says that token i may look at token j: itself, or one before it."""
    paths: list[list[int]]
    """Where each sequence's tokens lie."""


def pack(sequences: Sequence[Sequence[int]], groups: Sequence[Hashable], device: torch.device) -> Packed:
    """Merge the common beginnings of sequences that belong to the same group."""
    nodes: dict[tuple[Hashable, int, int], int] = {}
    ids: list[int] = []
    positions: list[int] = []
    paths = []
    for group, sequence in zip(groups, sequences, strict=True):
        path: list[int] = []
        for token in sequence:
            node = nodes.setdefault((group, path[-1] if path else -1, token), len(ids))
            if node == len(ids):
                ids.append(token)
                positions.append(len(path))
            path.append(node)
        paths.append(path)
    ancestors = np.zeros((len(ids), len(ids)), dtype=bool)
    for path in paths:
        ancestors[np.ix_(path, path)] = np.tri(len(path), dtype=bool)
    return Packed(
        sent(ids, device),
        sent(positions, device),
        sent(ancestors, device),
        paths,
    )


def attention_bias(allowed: Tensor, dtype: torch.dtype) -> Tensor:
    """Turn a matrix of who may look at whom into the additive mask that transformers takes."""
    bias = torch.zeros(allowed.shape, dtype=dtype, device=allowed.device)
    return bias.masked_fill_(~allowed, torch.finfo(dtype).min)[None, None]


def left_padded(rows: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Ids and their mask. A row is padded with its own first token, so a repetition penalty meets nothing new."""
    width = max(map(len, rows))
    ids = [[row[0]] * (width - len(row)) + list(row) for row in rows]
    mask = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
    return sent(ids, device), sent(mask, device)
