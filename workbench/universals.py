"""`universal.safetensors`: a perturbation for any picture. Applying it needs no torch."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from workbench.errors import InputError

FILE = "universal.safetensors"
READ_SIDE = 2048
"""Larger pictures are shrunk to this as they are read."""


class Universal(NamedTuple):
    delta: np.ndarray
    """3 x H x W whole levels."""
    resample: int
    """Pillow's number for the filter that brings a picture to that size."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, or that of a run folder."""
        try:
            with safe_open(path / FILE if path.is_dir() else path, "np") as file:
                delta, resample = file.get_tensor("delta"), (file.metadata() or {}).get("resample", "3")
            if delta.ndim == 3 and len(delta) == 3 and np.array_equal(delta, delta.round()):
                return cls(delta.astype(np.int16), Image.Resampling(int(resample)).value)
        except (OSError, SafetensorError, ValueError, TypeError):
            pass
        raise InputError(f"'{path}' holds no universal perturbation: a tensor 'delta' of 3 x H x W whole levels.")

    def to_bytes(self) -> bytes:
        return save({"delta": np.ascontiguousarray(self.delta, np.int16)}, {"resample": str(self.resample)})

    def apply(self, picture: Image.Image) -> tuple[Image.Image, Image.Image]:
        """The picture at the perturbation's size: clean, and perturbed."""
        clean = picture.resize((self.delta.shape[2], self.delta.shape[1]), self.resample)
        return clean, Image.fromarray((np.asarray(clean) + self.delta.transpose(1, 2, 0)).clip(0, 255).astype(np.uint8))
