"""Pictures in and out. Whatever is read comes out as a viewer shows it: upright, sRGB, opaque."""

import io
import threading
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from workbench.errors import InputError, first_line

pillow_heif.register_heif_opener()

FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "BMP", "TIFF", "GIF")
SUFFIXES = tuple(suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS)
KINDS = "JPEG, PNG, WebP, HEIC, BMP or TIFF"
MAX_MEGAPIXELS = 175
_WARNING_FILTERS = threading.Lock()
_SRGB = ImageCms.createProfile("sRGB")


class Size(NamedTuple):
    height: int
    width: int

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        return cls(image.height, image.width)


def read_image(path: Path, max_side: int | None = None, keep_alpha: bool = False) -> Image.Image:
    """Read a picture as 8-bit RGB, or RGBA, with no metadata, shrunk to `max_side` if it is larger."""
    too_large = f"'{path.name}' has more than {MAX_MEGAPIXELS} megapixels; shrink it first."
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            file = Image.open(path, formats=FORMATS)
        with file:
            pixels = file.width * file.height
            image = _decode(file, max_side, keep_alpha) if pixels <= MAX_MEGAPIXELS * 10**6 else None
    except Image.DecompressionBombError:
        image = None
    except UnidentifiedImageError:
        raise InputError(f"'{path.name}' is not a {KINDS} picture.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"'{path.name}' cannot be read ({first_line(error)}).") from error
    if image is None:
        raise InputError(too_large)
    return image


def _decode(file: Image.Image, max_side: int | None, keep_alpha: bool) -> Image.Image:
    if max_side:  # A JPEG decodes several times faster at a fraction of its size.
        file.draft(None, _within(file.size, 2 * max_side))
    _rescale_transparent_colour(file)
    image = ImageOps.exif_transpose(file)
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _deep_grey_to_8_bits(image)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    image.info = {}
    image = _to_srgb(image, profile)
    if keep_alpha:
        image.putalpha(alpha or 255)
    elif alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    if max_side:
        image = image.resize(_within(image.size, max_side), Image.Resampling.LANCZOS, reducing_gap=3)
    image.info = {}
    return image


def _within(size: tuple[int, int], side: int) -> tuple[int, int]:
    scale = min(1, side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _rescale_transparent_colour(file: Image.Image) -> None:
    """Pillow brings a PNG's pixels to 8 bits, but leaves its transparent colour at the file's depth."""
    key = file.info.get("transparency")
    if file.format != "PNG" or key is None:
        return
    depth = file.tile[0].args  # type: ignore[attr-defined]
    if depth == "RGB;16B":
        file.info["transparency"] = tuple(channel >> 8 for channel in key)
    elif depth in ("L;2", "L;4") and key <= (top := 2 ** int(depth[-1]) - 1):  # Newer releases scale this one.
        file.info["transparency"] = key * 255 // top


def _deep_grey_to_8_bits(image: Image.Image) -> Image.Image:
    """Scale 16-bit, 32-bit and floating-point grey, which Pillow would clip."""
    values = np.nan_to_num(np.asarray(image))
    if image.mode.startswith("I;16"):
        white = 65535
    else:  # These modes have no fixed white: take the smallest usual one that holds the picture.
        white = next((w for w in (1, 255, 65535) if values.max() <= w), values.max())
    grey = Image.fromarray((values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8))
    if (key := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(values != key))
    return grey


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    image = image.convert({"CMYK": "CMYK", "L": "L", "LA": "L"}.get(image.mode, "RGB"))
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if not ImageCms.getProfileDescription(source).startswith("sRGB"):
                return ImageCms.profileToProfile(image, source, _SRGB, outputMode="RGB") or image
        except (OSError, ImageCms.PyCMSError):
            pass  # Viewers, too, ignore a profile that is broken or does not fit the pixels.
    return image.convert("RGB")


def png_bytes(image: Image.Image) -> bytes:
    """Encode losslessly. Perturbed pixels seldom repeat, so no time goes into looking far back for them."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def preview_bytes(image: Image.Image, side: int = 512) -> bytes:
    """Encode a small JPEG, to be looked at and never judged."""
    buffer = io.BytesIO()
    image.resize(_within(image.size, side), Image.Resampling.BILINEAR).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
