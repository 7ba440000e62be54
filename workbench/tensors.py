"""Numbers from the host to a device, without waiting for the work that is queued there."""

from typing import Any

import torch
from torch import Tensor


def sent(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """`torch.tensor(values, device=...)` and a plain `.to` would both wait. CUDA takes its own copy at once."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=device.type not in ("cpu", "mps"))
