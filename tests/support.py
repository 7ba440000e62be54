"""Helpers that several test files share."""

import contextlib
import io

import numpy as np
import torch
from PIL import Image
from torch import nn

from workbench import paths
from workbench.engine.rows import Rows

CAT = paths.PHOTOS / "cat.jpg"


def noise_image(width, height, seed=0, low=0, high=256):
    return Image.fromarray(np.random.default_rng(seed).integers(low, high, (height, width, 3), dtype=np.uint8))


def pixels(image):
    return np.asarray(image if isinstance(image, Image.Image) else Image.open(image)).astype(int)


def rows(count, step=0, copy=0, seeds=None):
    return Rows(torch.arange(count), range(count), [copy] * count, step, seeds or range(count))


def tiny_net(seed=0, classes=4):
    """A quick classifier that takes pictures of any size."""
    torch.manual_seed(seed)
    net = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(8), nn.Flatten()
    )
    net.append(nn.Linear(512, classes))
    net[-1].weight.data *= 10
    return net


def picture_folder(folder, count=3, size=(16, 16)):
    folder.mkdir(exist_ok=True)
    for index in range(count):
        noise_image(*size, seed=index).save(folder / f"{index}.png")
    return folder


def run_snippet(code, folder):
    """Run a snippet in a folder and return the lines it prints."""
    assert "workbench" not in code.replace(str(folder), "")
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, {})
    return printed.getvalue().splitlines()
