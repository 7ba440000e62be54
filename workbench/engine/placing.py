"""A patch in scenes, differentiably: the twin of `placement.paste`."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from workbench.engine import camera
from workbench.placement import Placement, Pose
from workbench.tensors import sent


def place(patch: Tensor, alpha: Tensor, frame: Tensor, pose: Pose) -> Tensor:
    """Lay a 3 x h x w patch with a 1 x h x w alpha on a 3 x H x W frame. Only the patch's box is warped."""
    layer = torch.cat([patch * alpha, alpha])[None]
    layer = F.interpolate(layer, (pose.height, pose.width), mode="bilinear", antialias=True)
    left, top, right, bottom = pose.box
    y, x = np.mgrid[top:bottom, left:right] + 0.5
    source = np.stack([x, y, np.ones_like(x)], 2) @ np.linalg.inv(pose.matrix).T
    grid = 2 * source[..., :2] / source[..., 2:] / (pose.width, pose.height) - 1
    layer = F.grid_sample(layer, sent(grid, layer.device, layer.dtype)[None], align_corners=False)[0]
    layer = F.pad(layer, (left, frame.shape[2] - right, top, frame.shape[1] - bottom))
    return torch.addcmul(layer[:3], frame, 1 - layer[3:])


def scenes(
    patch: Tensor, alpha: Tensor, frames: Tensor, placements: Sequence[Placement], dice: random.Random | None
) -> Tensor:
    """Place the patch once on each frame. With `dice`, it is printed first and the scene is filmed."""
    shape, size = (patch.shape[2], patch.shape[1]), (frames.shape[3], frames.shape[2])
    placed = torch.stack(
        [
            place(camera.printed(patch, dice) if dice else patch, alpha, frame, placement.pose(shape, size))
            for frame, placement in zip(frames, placements, strict=True)
        ]
    )
    return camera.filmed(placed, dice) if dice else placed


def symmetrised(fold: int, x: Tensor) -> Tensor:
    """The mean of 1, 2 or 4 turns. As a view it evens out the gradient, so a symmetric patch stays so."""
    for quarters in (2, 1)[: fold // 2]:
        x = (x + x.rot90(quarters, (-2, -1))) / 2
    return x
