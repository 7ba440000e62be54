"""Pictures of a perturbation and of where a model looks. They are drawn from the saved files."""

import numpy as np
from matplotlib import colormaps
from PIL import Image

from workbench.judge.verdicts import Reading
from workbench.runs.markup import Figure


def perturbation_figures(clean: Image.Image, adversarial: Image.Image) -> list[Figure]:
    delta = np.asarray(adversarial, dtype=np.float32) - np.asarray(clean, dtype=np.float32)
    peak = max(1.0, float(np.abs(delta).max()))
    amplified = Image.fromarray((127.5 + 127.5 * delta / peak).round().astype(np.uint8))
    return [
        Figure(amplified, "Perturbation", f"Amplified {127.5 / peak:.0f} times; grey is no change."),
        Figure(_coloured(np.abs(delta).mean(2) / peak), "Magnitude", f"From 0 (black) to {peak:.0f}/255 (yellow)."),
        Figure(_coloured(spectrum(delta)), "Spectrum", "Log power; low frequencies lie in the centre."),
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
    left, top, right, bottom = (
        min(1, max(0, share)) * side for share, side in zip(window, image.size * 2, strict=True)
    )
    size = (384, max(1, round(384 * (bottom - top) / (right - left))))
    seen = image.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom))
    heat = Image.fromarray(np.array(reading.attention, dtype=np.float32)).resize(size, Image.Resampling.BICUBIC)
    return Figure(Image.blend(seen, _coloured(np.asarray(heat)), 0.6), title, f"Grad-CAM for “{reading.top[0].name}”.")


def _coloured(shares: np.ndarray) -> Image.Image:
    return Image.fromarray(colormaps["inferno"](shares.clip(0, 1), bytes=True)[..., :3])
