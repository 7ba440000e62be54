"""Grad-CAM (Selvaraju et al. 2017) for any CNN or vision transformer, with no layer to name."""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from workbench.images import Size
from workbench.judge.concept_verdicts import OBJECT
from workbench.models.classifier import Classifier
from workbench.models.layers import as_grid, watching

_MAX_SIDE = 64


def grad_cam(model: nn.Module, pixels: Tensor) -> Tensor | None:
    """Return a map from 0 to 1 for each image's top class, or None if the model has no spatial layer.

    The layer is the last that is still a grid and still reaches the output. In a transformer that
    reads only its class token, this is the input of the last attention.
    """
    outputs: list[Tensor] = []

    def note(module: nn.Module, output: object) -> None:
        if isinstance(output, Tensor) and (output.ndim == 4 or isinstance(module, nn.LayerNorm)):
            outputs.append(output)

    with watching(((module, module) for module in model.modules()), note), torch.enable_grad():
        score = model(pixels.detach().requires_grad_()).amax(1).sum()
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


class Thing(NamedTuple):
    attention: Tensor
    mask: np.ndarray
    """Over the whole picture."""
    area: float
    """As a share of what the model sees."""


def find_object(model: Classifier, image: Image.Image, fit: str) -> Thing | None:
    """Where the evidence for the picture's top class lies. This stands in for an outline drawn by hand."""
    maps = grad_cam(model.stock, model.stock_pixels([image], fit))
    if maps is None or not maps.any():
        return None
    shares = model.window(Size.of(image), fit)
    left, top, right, bottom = (round(share * side) for share, side in zip(shares, image.size * 2, strict=True))
    size = max(1, right - left), max(1, bottom - top)
    inside = np.asarray(Image.fromarray(maps[0].numpy()).resize(size, Image.Resampling.BICUBIC)) >= OBJECT
    mask = Image.new("1", image.size)
    mask.paste(Image.fromarray(inside), (left, top))
    return Thing(maps[0], np.array(mask), float(inside.mean()))
