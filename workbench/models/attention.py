"""Attention as two plain products. In bf16, on a CPU without AMX, that is twice as fast as PyTorch's fused kernel."""

from typing import Any

import torch
from torch import Tensor, nn

from workbench.models.device import Hardware

_NAME = "two_products"
_MOST_TOKENS = 1100
"""The scores are kept for the backward pass, and grow with the square of this."""


def fused_is_slow(hardware: Hardware) -> bool:
    is_halved_cpu = hardware.device.type == "cpu" and hardware.dtype == torch.bfloat16
    return is_halved_cpu and not torch.cpu.get_capabilities().get("amx_bf16")


def unfuse_attention(encoder: nn.Module) -> nn.Module:
    """For a tuned copy of a vision encoder, from timm or transformers."""
    for module in encoder.modules():
        if getattr(module, "fused_attn", False):
            vars(module)["fused_attn"] = False
        if getattr(config := getattr(module, "config", None), "_attn_implementation", None) == "sdpa":
            _register()
            setattr(config, "_attn_implementation", _NAME)  # noqa: B010
    return encoder


def _register() -> None:
    from transformers import AttentionInterface, AttentionMaskInterface

    fused = AttentionInterface()["sdpa"]

    def attend(module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **how: Any) -> Any:
        is_causal = how.get("is_causal", getattr(module, "is_causal", True))
        if attention_mask is not None or is_causal or key.shape != query.shape or key.shape[2] > _MOST_TOKENS:
            return fused(module, query, key, value, attention_mask, **how)
        scores = (query * (how.get("scaling") or query.shape[3] ** -0.5)) @ key.mT
        return (scores.softmax(-1) @ value).transpose(1, 2).contiguous(), None

    AttentionInterface.register(_NAME, attend)
    AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["sdpa"])
