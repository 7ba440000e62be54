import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms
from support import CAT, noise_image, pixels

from workbench import InputError
from workbench.images import png_bytes, read_image


def png(path, width, height, depth, colour_type, rows, transparent=None):
    """Write a PNG of a kind that Pillow can read but not write."""

    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    key = chunk(b"tRNS", struct.pack(f">{len(transparent)}H", *transparent)) if transparent else b""
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + key + data + chunk(b"IEND", b""))
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "bmp", "tiff", "JPEG"])
def test_every_format_shows_the_same_picture(tmp_path, suffix):
    cat = read_image(CAT)
    cat.save(tmp_path / f"cat.{suffix}", quality=95) if suffix != "tiff" else cat.save(tmp_path / "cat.tiff")
    assert np.abs(pixels(read_image(tmp_path / f"cat.{suffix}")) - pixels(cat)).mean() < 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "heic"])
@pytest.mark.parametrize(
    ("orientation", "stored_as"),
    [(3, Image.Transpose.ROTATE_180), (6, Image.Transpose.ROTATE_90), (7, Image.Transpose.TRANSVERSE)],
)
def test_rotated_photos_come_out_upright(tmp_path, suffix, orientation, stored_as):
    cat, exif = read_image(CAT, 128), Image.Exif()
    exif[0x0112] = orientation
    cat.transpose(stored_as).save(tmp_path / f"cat.{suffix}", exif=exif.tobytes())
    assert np.abs(pixels(read_image(tmp_path / f"cat.{suffix}")) - pixels(cat)).mean() < 8


@pytest.mark.parametrize(
    ("image", "suffix", "expected"),
    [
        (Image.new("L", (2, 2), 77), "png", (77, 77, 77)),
        (Image.new("1", (2, 2), 1), "png", (255, 255, 255)),
        (Image.new("I;16", (2, 2), 100 * 257), "png", (100, 100, 100)),
        (Image.new("I;16", (2, 2), 200), "tiff", (1, 1, 1)),
        (Image.new("F", (2, 2), 0.2), "tiff", (51, 51, 51)),
        (Image.new("CMYK", (2, 2), (255, 0, 0, 0)), "tiff", (0, 255, 255)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "jpg", (255, 0, 0)),
        (Image.new("RGB", (2, 2), (0, 51, 255)).convert("P"), "png", (0, 51, 255)),
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), "png", (255, 255, 255)),
        (Image.new("RGBA", (2, 2), (255, 0, 0, 51)), "png", (255, 204, 204)),
        (Image.new("LA", (2, 2), (0, 51)), "png", (204, 204, 204)),
    ],
)
def test_every_mode_gets_its_colour(tmp_path, image, suffix, expected):
    image.save(tmp_path / f"a.{suffix}")
    assert read_image(tmp_path / f"a.{suffix}").getpixel((0, 0)) == expected


@pytest.mark.parametrize(
    ("depth", "colour_type", "row", "key", "other"),
    [
        (4, 0, bytes([0x35]), (3,), 85),
        (2, 0, bytes([0b01100000]), (1,), 170),
        (16, 0, struct.pack(">2H", 1000, 257 * 9), (1000,), 9),
        (16, 2, struct.pack(">6H", 1000, 2000, 3000, *[257 * 9] * 3), (1000, 2000, 3000), 9),
    ],
)
def test_a_transparent_colour_is_white_at_any_depth(tmp_path, depth, colour_type, row, key, other):
    image = read_image(png(tmp_path / "a.png", 2, 1, depth, colour_type, [row], key))
    assert pixels(image).tolist() == [[[255] * 3, [other] * 3]]


def test_a_colour_profile_is_applied(tmp_path):
    """A profile whose red and blue primaries are swapped shows stored red as blue."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    profile = profile.replace("sRGB".encode("utf-16-be"), "Swap".encode("utf-16-be"))
    Image.new("RGB", (2, 2), (255, 0, 0)).save(tmp_path / "a.png", icc_profile=profile)
    assert read_image(tmp_path / "a.png").getpixel((0, 0)) == (0, 0, 255)


@pytest.mark.parametrize(("size", "expected"), [((1, 1), (1, 1)), ((20000, 3), (1024, 1)), ((8660, 5774), (1024, 683))])
def test_extreme_sizes(tmp_path, size, expected):
    Image.new("RGB", size, (200, 200, 200)).save(tmp_path / "a.jpg")
    image = read_image(tmp_path / "a.jpg", 1024)
    assert (image.size, image.getpixel((0, 0))) == (expected, (200, 200, 200))


def test_a_photos_metadata_is_not_passed_on(tmp_path):
    exif = Image.Exif()
    exif[0x013B] = "A private name"
    noise_image(8, 8).save(tmp_path / "a.png", exif=exif)
    assert b"private" in (tmp_path / "a.png").read_bytes()
    assert b"private" not in png_bytes(read_image(tmp_path / "a.png"))


@pytest.mark.parametrize("content", [b"", b"<svg/>", CAT.read_bytes()[:5000]], ids=["empty", "svg", "cut short"])
def test_an_unreadable_file_is_named(tmp_path, content):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(InputError, match=r"^'bad\.jpg' "):
        read_image(tmp_path / "bad.jpg")


@pytest.mark.parametrize("side", [13300, 60000])
def test_too_many_pixels_are_refused_before_decoding(tmp_path, side):
    with pytest.raises(InputError, match="175 megapixels"):
        read_image(png(tmp_path / "huge.png", side, side, 8, 0, [b""]))
