"""In what dtype a vision-language model is held, on which cards, and whether it fits at all."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from safetensors import safe_open

from workbench.errors import InputError
from workbench.models.catalogue import gigabytes_needed
from workbench.models.checkpoints import Checkpoint
from workbench.models.device import Hardware

_LARGE = 10**9


@dataclass(frozen=True)
class Placement:
    hardware: Hardware
    arguments: dict[str, Any]
    """For `from_pretrained`."""
    one_copy: bool = False
    """The attack computes on the stock weights as they are."""

    @classmethod
    def plan(cls, name: str, parameters: float, hardware: Hardware) -> Self:
        """A small model keeps its own dtype beside a tuned copy. A large one is held once, in half precision.

        That is bf16 where there is a choice: in fp16, small gradients vanish and large activations overflow.
        """
        if parameters < _LARGE:
            if hardware.dtype == torch.bfloat16:
                return cls(hardware, {"dtype": "auto"})
            return cls(replace(hardware, dtype=torch.float32), {"dtype": torch.float32})
        on_a_card = hardware.device.type == "cuda"
        if on_a_card and not hardware.exact and hardware.dtype != torch.bfloat16:
            hardware = replace(hardware, dtype=torch.float16)
        needed, cards = 1e9 * gigabytes_needed(parameters, hardware.dtype.itemsize), hardware.cards
        if needed <= hardware.memory:
            return cls(hardware, {"dtype": hardware.dtype, "device_map": str(hardware.device)}, True)
        if needed > sum(cards.values()):
            has = f"its {len(cards)} cards have" if len(cards) > 1 else f"{hardware.device} has"
            raise InputError(
                f"'{name}' needs about {needed / 1e9:.0f} GB of memory here, and {has} "
                f"{max(hardware.memory, sum(cards.values())) / 1e9:.0f} GB; choose a smaller model."
            )
        # Every card keeps the same share free for activations, with some slack because a layer cannot be split.
        share = min(0.9, 1.15 * parameters * hardware.dtype.itemsize / sum(cards.values()))
        limits = {card: int(share * memory) for card, memory in cards.items()}
        return cls(hardware, {"dtype": hardware.dtype, "device_map": "sequential", "max_memory": limits}, True)


def count_parameters(checkpoint: Checkpoint) -> float:
    """Read the files' headers, and none of their weights."""
    total = 0.0
    for path in checkpoint.weight_files():
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                total += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
        else:
            stored = checkpoint.config.get("dtype") or checkpoint.config.get("torch_dtype")
            total += path.stat().st_size / (2 if stored in ("float16", "bfloat16") else 4)
    return total
