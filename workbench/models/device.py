"""Which device runs a model, and in what precision."""

import ctypes
import platform
from dataclasses import dataclass
from typing import Self

import psutil
import torch

from workbench.errors import InputError

_BYTES_A_PICTURE = 300 * 2**20
"""Generous for a ViT-B in training, with a recorded pass beside it."""


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    """What the attack computes in."""
    exact: bool = False
    """The user asked for fp32."""
    any_card: bool = False
    """The user named no card, so a large model may spread over them all."""

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        chosen = _device(device)
        if chosen.type == "cpu":
            _keep_freed_memory()
        dtype = _fastest_dtype(chosen) if precision == "auto" else torch.float32
        on_a_card = chosen.type == "cuda"
        return cls(chosen, dtype, on_a_card and precision != "auto", on_a_card and device in ("auto", "-1", "cuda"))

    def autocast(self) -> torch.autocast:
        halved = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if halved else None, enabled=halved)

    @property
    def batch_size(self) -> int:
        """Of a classifier's pictures. On a CPU a small batch stays in the cache, and is the faster for it."""
        if self.device.type != "cuda":
            return 4 if self.device.type == "cpu" else 32
        unused = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        fitting = (torch.cuda.mem_get_info(self.device)[0] + unused) // _BYTES_A_PICTURE
        return 1 << min(7, max(1, fitting).bit_length() - 1)

    @property
    def memory(self) -> int:
        if self.device.type == "cuda":
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        return psutil.virtual_memory().total

    @property
    def cards(self) -> dict[int, int]:
        """The memory of each card that a model may spread over."""
        indices = range(torch.cuda.device_count() if self.any_card else 0)
        return {index: int(torch.cuda.get_device_properties(index).total_memory) for index in indices}


def _device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = {"auto": present[0], "-1": present[0], "cuda": "cuda:0"}.get(
        name, f"cuda:{name}" if name.isdigit() else name
    )
    if wanted not in present:
        raise InputError(f"There is no device '{name}' here; choose auto or {', '.join(present)}.")
    return torch.device(wanted)


def _fastest_dtype(device: torch.device) -> torch.dtype:
    """Only native support counts: emulated half precision is many times slower than fp32."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    has = torch.cpu.get_capabilities().get
    return torch.bfloat16 if device.type == "cpu" and (has("avx512_bf16") or has("amx_bf16")) else torch.float32


def _keep_freed_memory() -> None:
    """Stop glibc from handing each step's activations back to the kernel and faulting them in again."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_max, 0)
        libc.mallopt(m_trim_threshold, 2**31 - 1)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
