"""A Chromium whose camera plays given pictures. The browser tests use it too."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import av
from PIL import Image
from playwright.sync_api import Browser, Playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def chromium(playwright: Playwright, *flags: str) -> Browser:
    on_path = shutil.which("chromium") or shutil.which("chromium-browser")
    return playwright.chromium.launch(executable_path=on_path, args=[*QUIET, *flags])


def camera_flags(frames: Sequence[Image.Image], file: Path) -> list[str]:
    """Write the frames as a 30 Hz film, and return the flags that make it the camera."""
    with av.open(str(file), "w", "yuv4mpegpipe") as container:
        stream = container.add_stream("rawvideo", 30, width=frames[0].width, height=frames[0].height)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
    return ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={file}"]
