"""Grad-CAM (Selvaraju et al. 2017) for any CNN or vision transformer, with no layer to name."""

import math

import torch
from torch import Tensor, nn

_MAX_SIDE = 64
_MAX_EXTRA_TOKENS = 8


def grad_cam(model: nn.Module, pixels: Tensor) -> Tensor | None:
    """Return a map from 0 to 1 for each image's top class, or None if the model has no spatial layer.

    The layer is the last that is still a grid and still reaches the output. In a transformer that
    reads only its class token, this is the input of the last attention.
    """
    outputs: list[Tensor] = []

    def note(module: nn.Module, _: object, output: object) -> None:
        if isinstance(output, Tensor) and (output.ndim == 4 or isinstance(module, nn.LayerNorm)):
            outputs.append(output)

    hooks = [module.register_forward_hook(note) for module in model.modules()]
    try:
        with torch.enable_grad():
            score = model(pixels.detach().requires_grad_()).amax(1).sum()
    finally:
        for hook in hooks:
            hook.remove()
    for output in reversed(outputs):
        features = _as_grid(output.detach(), pixels)
        if features is None or not output.requires_grad:
            continue
        (gradient,) = torch.autograd.grad(score, output, retain_graph=True, materialize_grads=True)
        weights = _as_grid(gradient, pixels)
        if weights is not None and weights.any():
            heat = (weights.mean((2, 3), keepdim=True) * features).sum(1).relu()
            return (heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-20)).cpu()
    return None


def _as_grid(x: Tensor, pixels: Tensor) -> Tensor | None:
    """Arrange a layer's output as batch x channels x height x width, if it has that sense."""
    if x.ndim == 3 and x.shape[1] - (side := math.isqrt(x.shape[1])) ** 2 <= _MAX_EXTRA_TOKENS:
        x = x[:, -side * side :].mT.unflatten(2, (side, side))
    elif x.ndim == 4 and x.shape[1] == x.shape[2] != x.shape[3]:
        x = x.permute(0, 3, 1, 2)
    if x.ndim != 4 or len(x) != len(pixels) or not 1 < x.shape[2] <= _MAX_SIDE:
        return None
    has_the_pictures_shape = abs(x.shape[3] - x.shape[2] * pixels.shape[3] / pixels.shape[2]) < 2
    return x if has_the_pictures_shape else None
