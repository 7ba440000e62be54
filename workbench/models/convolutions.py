"""Frozen convolutions on a CPU, with weights laid out for oneDNN once instead of at every call."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Map = Callable[[Tensor], Tensor]
_USUAL_BATCH = 4


def pack_convolutions(model: nn.Module) -> nn.Module:
    for name, conv in list(model.named_modules()):
        if type(conv) is nn.Conv2d and _is_plain(conv):
            if conv.stride == (1, 1):
                model.set_submodule(name, _Unstrided(conv))
            elif conv.stride == (2, 2) and conv.in_channels == 3:
                model.set_submodule(name, _Stem(conv))
    return model


def _is_plain(conv: nn.Conv2d) -> bool:
    centred = tuple((side - 1) / 2 for side in conv.kernel_size)
    return conv.groups == 1 and conv.dilation == (1, 1) and conv.padding_mode == "zeros" and conv.padding == centred


class _Packed:
    """A convolution of stride 1 that keeps the size, through the operators that `torch.compile` would pick.

    The best layout depends on the input's sides, so weights are packed for the last few. Every call takes this
    path, which keeps a result from depending on what the model was shown before.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        weight, self._bias, self._dtype = weight.contiguous(memory_format=torch.channels_last), bias, weight.dtype
        self._geometry = geometry = [side // 2 for side in weight.shape[2:]], [1, 1], [1, 1], 1
        self._packed = lru_cache(maxsize=2)(
            lambda shape: torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, [_USUAL_BATCH, *shape])
        )

    def __call__(self, x: Tensor) -> Tensor:
        x, geometry = x.to(self._dtype).contiguous(memory_format=torch.channels_last), self._geometry
        weight = self._packed(x.shape[1:])
        y: Tensor = torch.ops.mkldnn._convolution_pointwise(x, weight, self._bias, *geometry, "none", [], "")
        return y


class Affine(torch.autograd.Function):
    """An affine map, given with the transpose of its linear part."""

    @staticmethod
    def forward(context: Any, x: Tensor, forward: Map, backward: Map) -> Tensor:
        context.transposed = backward
        return forward(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradient), None, None


class _Unstrided(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self._forward = _Packed(conv.weight, conv.bias)
        self._backward = _Packed(conv.weight.flip(2, 3).transpose(0, 1))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = Affine.apply(x, self._forward, self._backward)
        return y


class _Stem(nn.Module):
    """A first layer of stride 2. Its gradient has three channels, too few to fill a vector register.

    So the four pixels of each 2 x 2 block are computed as twelve channels, and then spread out.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        reach = [(side + 1) // 4 for side in conv.kernel_size]
        # The pixel at 2i + a gets the gradient at i + m through tap a - 2m from the centre.
        margins = [2 * r + 1 - side // 2 for r, side in zip(reach, conv.kernel_size, strict=True)]
        taps = F.pad(conv.weight, (margins[1] - 1, margins[1], margins[0] - 1, margins[0]))
        self._backward = _Packed(F.pixel_unshuffle(taps, 2).flip(2, 3).transpose(0, 1))

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        y: Tensor = Affine.apply(x, self.conv, lambda g: F.pixel_shuffle(self._backward(g), 2)[..., :height, :width])
        return y
