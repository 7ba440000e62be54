"""Videos in and out, a frame at a time. Frames come out upright, with square pixels."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from workbench.errors import InputError

SUFFIXES = (".mp4", ".mov", ".avi", ".m4v", ".mkv", ".webm")
MAX_HOURS = 6
MAX_MEGAPIXELS = 36
# Other containers, such as playlists, could make FFmpeg open further files or addresses.
_READING = {"format_whitelist": "mov,avi,matroska", "protocol_whitelist": "none"}
_TICK = Fraction(1, 90_000)
_BT709 = 1


class Unreadable(InputError):
    """The fault lies with this one video."""


class Frame(NamedTuple):
    image: Image.Image
    seconds: Fraction


@dataclass(frozen=True)
class Video:
    rate: Fraction
    seconds: float | None
    frames: Iterator[Frame]
    pixels: int


@contextmanager
def read_video(path: Path) -> Iterator[Video]:
    with ExitStack() as stack:
        with _blaming(path):
            container = stack.enter_context(av.open(stack.enter_context(path.open("rb")), "r", options=_READING))
        if not container.streams.video or not container.streams.video[0].codec_context:
            raise Unreadable(f"'{path.name}' holds no picture that can be decoded.")
        stream = container.streams.video[0]
        pixels = stream.codec_context.width * stream.codec_context.height
        seconds = container.duration / av.time_base if container.duration else None
        if pixels > MAX_MEGAPIXELS * 10**6 or (seconds or 0) > MAX_HOURS * 3600:
            raise Unreadable(f"'{path.name}' is past the limit of {MAX_MEGAPIXELS} megapixels or {MAX_HOURS} hours.")
        rate = _fraction(stream.average_rate or stream.guessed_rate or 30)
        yield Video(rate, seconds, _frames(path, container, stream, rate), pixels)


def _fraction(ratio: Any) -> Fraction:
    """PyAV has a type of its own for these."""
    return Fraction(ratio.numerator, ratio.denominator)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise Unreadable(f"'{path.name}' is not a readable mp4, mov or avi video ({error.strerror}).") from error


def _decoded(path: Path, container: Any, stream: Any) -> Iterator[Any]:
    with _blaming(path):
        yield from container.decode(stream)


def _frames(path: Path, container: Any, stream: Any, rate: Fraction) -> Iterator[Frame]:
    start, latest = None, -1 / rate
    # AVI stores only the order of decoding. The times of showing that FFmpeg makes up can be out of order.
    stamp = "dts" if container.format.name == "avi" else "pts"
    for frame in _decoded(path, container, stream):
        width = round(frame.width * (stream.sample_aspect_ratio or 1))
        image = frame.to_image(width=width, height=frame.height).rotate(frame.rotation, expand=True)
        seconds = latest + 1 / rate
        if (ticks := getattr(frame, stamp)) is not None:
            start = ticks if start is None else start
            seconds = max((ticks - start) * _fraction(stream.time_base), latest + _TICK)
        yield Frame(image, latest := seconds)
    if latest < 0:
        raise Unreadable(f"'{path.name}' holds no frames.")


class Encoder:
    """Writes H.264 that browsers play. The first frame sets the size, which must be even."""

    def __init__(self, container: Any, rate: Fraction) -> None:
        self._container = container
        self._stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "21"}, time_base=_TICK)
        codec = self._codec = self._stream.codec_context
        codec.pix_fmt, codec.time_base, codec.color_range = "yuv420p", _TICK, ColorRange.MPEG
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        self._duration, self._started = round(1 / rate / _TICK), False

    def add(self, image: Image.Image, seconds: Fraction) -> None:
        if not self._started:
            self._codec.width, self._codec.height, self._started = *image.size, True
        frame = av.VideoFrame.from_image(image).reformat(
            self._codec.width, self._codec.height, "yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range="MPEG"
        )
        frame.pts, frame.time_base = round(seconds / _TICK), _TICK
        self.mux(frame)

    def mux(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._duration
            self._container.mux(packet)


@contextmanager
def write_video(path: Path, rate: Fraction) -> Iterator[Encoder]:
    with av.open(str(path), "w", "mp4", {"movflags": "faststart"}) as container:
        encoder = Encoder(container, rate)
        yield encoder
        encoder.mux(None)
