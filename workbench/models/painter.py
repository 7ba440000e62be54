"""A picture of a text, from a diffusers pipeline. It is made once, and the pipeline is unloaded afterwards."""

import gc
import hashlib
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from workbench import paths
from workbench.errors import InputError, first_line, out_of_memory
from workbench.events import Status
from workbench.images import read_image
from workbench.models.device import Hardware
from workbench.models.loading import unload_all

SHORT_NAMES = {"sdxl": "stabilityai/stable-diffusion-xl-base-1.0", "sd-turbo": "stabilityai/sd-turbo"}


def paint(name: str, text: str, seed: int, hardware: Hardware) -> Generator[Status, None, Image.Image]:
    source, folder = SHORT_NAMES.get(name.lower(), name), Path(name).expanduser()
    version: object = None
    if name.lower() not in SHORT_NAMES and folder.is_dir():
        source, version = str(folder.resolve()), max(path.stat().st_mtime_ns for path in (folder, *folder.rglob("*")))
    key = hashlib.sha256(repr((source, version, text, seed)).encode()).hexdigest()
    file = paths.cache_folder("references") / f"{key}.png"
    if not file.exists():
        yield Status(f"Drawing “{text}” with {source}. The first time, it is downloaded.")
        if hardware.device.type != "cpu":
            unload_all()
        try:
            image = _generated(source, text, seed, hardware)
        finally:
            gc.collect()
            torch.cuda.empty_cache()
        file.parent.mkdir(parents=True, exist_ok=True)
        image.save(partial := file.with_suffix(f".{os.getpid()}"), "PNG")
        partial.replace(file)
    return read_image(file)


def _generated(source: str, text: str, seed: int, hardware: Hardware) -> Image.Image:
    try:
        import diffusers
    except ImportError as error:
        raise InputError("A reference model needs diffusers: run `pip install diffusers`.") from error
    dtype = torch.float16 if hardware.device.type == "cuda" else torch.float32
    loader: Any = diffusers.AutoPipelineForText2Image
    try:
        pipeline = loader.from_pretrained(source, dtype=dtype)
    except Exception as error:
        if out_of_memory(error):
            raise
        raise InputError(f"'{source}' cannot be loaded as a text-to-image pipeline ({first_line(error)}).") from error
    pipeline.to(hardware.device).set_progress_bar_config(disable=True)
    # Distilled models do not say so in their settings, and give mush with the usual ones.
    distilled = any(word in Path(source).name.lower() for word in ("turbo", "schnell"))
    how = {"num_inference_steps": 4, "guidance_scale": 0.0} if distilled else {}
    image: Image.Image = pipeline(text, generator=torch.Generator().manual_seed(seed), **how).images[0]
    return image
