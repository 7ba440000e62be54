"""The tuned execution path: copies of a model that give the same logits sooner."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.utils.checkpoint import checkpoint

from workbench.models.attention import fused_is_slow, unfuse_attention
from workbench.models.convolutions import pack_convolutions
from workbench.models.device import Hardware

M = TypeVar("M", bound=nn.Module)


def shallow_copy(model: M) -> M:
    """Copy the modules and share the tensors: the copy can be rewired at no cost in memory."""
    return copy.deepcopy(model, {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())})


def cast_products(model: M, dtype: torch.dtype) -> M:
    """Hold the weights of matrix products in `dtype`, so that autocast need not convert them each step."""
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv2d):
            _convert(module, lambda tensor: tensor.to(dtype))
    return model


def _convert(module: nn.Module, change: Callable[[Tensor], Tensor]) -> None:
    """Give a module new parameters, leaving the old ones as they are for whoever shares them."""
    for name, parameter in list(module.named_parameters(recurse=False)):
        setattr(module, name, nn.Parameter(change(parameter.detach()), requires_grad=False))


def recompute_layers(model: nn.Module) -> bool:
    """Checkpoint every transformer layer, and return whether any was not yet. transformers does so only in training."""
    from transformers.modeling_layers import GradientCheckpointingLayer

    layers = [m for m in model.modules() if isinstance(m, GradientCheckpointingLayer) and not hasattr(m, "recomputed")]
    for layer in layers:
        vars(layer).update(forward=partial(_recomputed, layer.forward), recomputed=True)
    return bool(layers)


def _recomputed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False)


class _SoftSlope(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, sharpness: float) -> Tensor:
        context.save_for_backward(x)
        context.sharpness = sharpness
        return x.relu()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.softplus_backward(gradient, *context.saved_tensors, context.sharpness, 20), None


class _SoftRelu(nn.Module):
    def __init__(self, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = _SoftSlope.apply(x, self.sharpness)
        return y


def with_soft_relus(stock: nn.Module, sharpness: float) -> nn.Module:
    """A copy whose ReLUs give what they gave, and pass gradients back as a softplus would."""
    model = shallow_copy(stock)
    for name, module in list(model.named_modules(remove_duplicate=False)):
        if name and type(module) is nn.ReLU:
            model.set_submodule(name, _SoftRelu(sharpness))
    return model


def tuned_layer(tuned: nn.Module, name: str) -> nn.Module:
    """The module that has this name in the stock model."""
    return (tuned.model if isinstance(tuned, _ChannelsLast) else tuned).get_submodule(name)


@torch.no_grad()
def tune_classifier(stock: nn.Module, example: Tensor, hardware: Hardware) -> nn.Module:
    """Return a copy with folded batch norm, channels-last and packed weights, as far as its logits stay the same.

    Each rewrite is checked on `example` because a model may use a convolution's output twice, or
    assume a memory layout, and nothing short of running it shows that.
    """
    tuned = _rewritten(stock, lambda model: _ChannelsLast(_fold_batch_norm(model, example)), example)
    tuned = tuned or _rewritten(stock, _ChannelsLast, example) or shallow_copy(stock)
    cast_products(tuned, hardware.dtype)
    if not (example.is_cpu and torch.backends.mkldnn.is_available()):
        return tuned

    def for_the_cpu(model: nn.Module) -> nn.Module:
        return pack_convolutions(unfuse_attention(model) if fused_is_slow(hardware) else model)

    with hardware.autocast():
        return _rewritten(tuned, for_the_cpu, example, 8 * torch.finfo(hardware.dtype).eps) or tuned


def _rewritten(
    model: nn.Module, rewrite: Callable[[nn.Module], nn.Module], example: Tensor, rounding: float = 0
) -> nn.Module | None:
    with suppress(RuntimeError, AttributeError):
        expected, changed = model(example), rewrite(shallow_copy(model))
        if (changed(example) - expected).abs().max() <= (5e-3 + rounding) * expected.abs().max():
            return changed
    return None


class _ChannelsLast(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        for module in model.modules():
            if isinstance(module, nn.Conv2d):
                _convert(module, lambda t: t.to(memory_format=torch.channels_last) if t.ndim == 4 else t)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model(x.contiguous(memory_format=torch.channels_last))
        return logits


def _fold_batch_norm(model: nn.Module, example: Tensor) -> nn.Module:
    """Merge each batch norm into the convolution that feeds it, found by watching one pass."""
    outputs: dict[int, tuple[Tensor, nn.Conv2d]] = {}
    feeds: dict[nn.Module, nn.Conv2d] = {}

    def note_output(conv: nn.Conv2d, _: object, output: Tensor) -> None:
        outputs[id(output)] = output, conv

    def note_input(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if id(inputs[0]) in outputs:
            feeds[norm] = outputs[id(inputs[0])][1]

    hooks = [m.register_forward_hook(note_output) for m in model.modules() if isinstance(m, nn.Conv2d)]
    hooks += [m.register_forward_pre_hook(note_input) for m in model.modules() if isinstance(m, nn.BatchNorm2d)]
    model(example)
    for hook in hooks:
        hook.remove()
    for name, norm in list(model.named_modules()):
        conv = feeds.get(norm)
        if conv is None or norm.running_mean is None or norm.running_var is None:
            continue
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        # timm keeps the activation inside the norm, as a child module.
        model.set_submodule(name, nn.Sequential(OrderedDict(norm.named_children())))
    return model
