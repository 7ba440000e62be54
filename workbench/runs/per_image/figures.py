"""Pictures of a perturbation and of where a model looks. They are drawn from the saved files."""

import numpy as np
from matplotlib import colormaps
from numpy.typing import ArrayLike
from PIL import Image

from workbench.judge.verdicts import Reading
from workbench.runs.markup import Figure


def _change(clean: Image.Image, adversarial: Image.Image) -> tuple[np.ndarray, float]:
    delta = np.asarray(adversarial, dtype=np.float32) - np.asarray(clean, dtype=np.float32)
    return delta, max(1.0, float(np.abs(delta).max()))


def amplified(clean: Image.Image, adversarial: Image.Image, title: str = "Perturbation") -> Figure:
    delta, peak = _change(clean, adversarial)
    picture = Image.fromarray((127.5 + 127.5 * delta / peak).round().astype(np.uint8))
    return Figure(picture, title, f"Amplified {127.5 / peak:.0f} times; grey is no change.")


def perturbation_figures(clean: Image.Image, adversarial: Image.Image) -> list[Figure]:
    delta, peak = _change(clean, adversarial)
    return [
        amplified(clean, adversarial),
        Figure(coloured(np.abs(delta).mean(2) / peak), "Magnitude", f"From 0 (black) to {peak:.0f}/255 (yellow)."),
        Figure(coloured(spectrum(delta)), "Spectrum", "Log power; low frequencies lie in the centre."),
    ]


def spectrum(delta: np.ndarray) -> np.ndarray:
    """Log power by spatial frequency, from 0 to 1."""
    power = np.square(np.abs(np.fft.fft2(delta, axes=(0, 1)))).mean(2)
    log_power = np.log1p(np.fft.fftshift(power))
    low, high = np.quantile(log_power, (0.01, 0.9999))
    return np.asarray(((log_power - low) / max(high - low, 1e-6)).clip(0, 1))


def attention_figure(image: Image.Image, reading: Reading, window: tuple[float, ...], title: str) -> Figure | None:
    """Lay Grad-CAM over the part of the picture that the model sees."""
    if reading.attention is None:
        return None
    seen = in_view(image, window)
    heat = coloured(enlarged(reading.attention, seen.size))
    return Figure(Image.blend(seen, heat, 0.6), title, f"Grad-CAM for “{reading.top[0].name}”.")


def in_view(image: Image.Image, window: tuple[float, ...]) -> Image.Image:
    left, top, right, bottom = (
        min(1, max(0, share)) * side for share, side in zip(window, image.size * 2, strict=True)
    )
    size = (384, max(1, round(384 * (bottom - top) / (right - left))))
    return image.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom))


def enlarged(grid: ArrayLike, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(np.array(grid, dtype=np.float32)).resize(size, Image.Resampling.BICUBIC))


def coloured(shares: np.ndarray) -> Image.Image:
    return Image.fromarray(colormaps["inferno"](shares.clip(0, 1), bytes=True)[..., :3])
