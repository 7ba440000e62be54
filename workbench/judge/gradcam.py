"""Grad-CAM (Selvaraju et al. 2017) for any CNN or vision transformer, with no layer to name."""

import torch
from torch import Tensor, nn

from workbench.models.layers import as_grid

_MAX_SIDE = 64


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
        features = as_grid(output.detach(), pixels)
        if features is None or features.shape[2] > _MAX_SIDE or not output.requires_grad:
            continue
        (gradient,) = torch.autograd.grad(score, output, retain_graph=True, materialize_grads=True)
        weights = as_grid(gradient, pixels)
        if weights is not None and weights.any():
            heat = (weights.mean((2, 3), keepdim=True) * features).sum(1).relu()
            return (heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-20)).cpu()
    return None
