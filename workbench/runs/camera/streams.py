"""Visitors' streams. They take turns on a few lanes, and only a stream's newest frame ever waits for one."""

import asyncio
import multiprocessing
import os
import secrets
import signal
import threading
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.managers import BaseManager
from typing import Any

import psutil

from workbench.errors import InputError
from workbench.runs.camera.messages import Held, Lens, Look

_REMEMBERED = 1000
# Lanes that each have their own cores lose little when a training job or the browser takes some. One
# model pass over all the cores would wait, at every layer, for whichever thread was put aside.
_LANES = 2
_FRAMES_AT_ONCE = 4
_A_VISITOR = 2
_IDLE_SECONDS = 10

Seen = dict[str, Any]


class _ViewerProcess(BaseManager):
    pass


def _viewer(device: str, threads: int) -> Any:
    from workbench.runs.camera.viewer import Viewer

    return Viewer(device, threads)


def _end_with_the_page() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


_ViewerProcess.register("Viewer", _viewer)


@dataclass
class _Stream:
    lens: Lens
    owner: str
    used: float


class Streams:
    def __init__(self, device: str = "auto", most: int | None = None) -> None:
        """With `most`, only so many may be in use at once, and a visitor's new one ends their oldest."""
        self._device, self._most = device, most
        self._streams: dict[str, _Stream] = {}
        self._lanes, self._free = ThreadPoolExecutor(_LANES), _LANES
        self._line: OrderedDict[str, tuple[Look, asyncio.Future[Seen | None]]] = OrderedDict()
        self._starting, self._opening = threading.Lock(), threading.Lock()
        self._viewer: Any = None

    def _call(self, method: str, *arguments: object) -> Any:
        with self._starting:
            if self._viewer is None:
                process: Any = _ViewerProcess(ctx=multiprocessing.get_context("spawn"))
                process.start(_end_with_the_page)
                self._viewer = process.Viewer(self._device, max(1, (psutil.cpu_count(logical=False) or 2) // _LANES))
            viewer = self._viewer
        try:
            return getattr(viewer, method)(*arguments)
        except (EOFError, OSError) as error:
            if self._viewer is viewer:
                self._viewer = None
            raise InputError("The webcam's model stopped, most likely for lack of memory; start again.") from error

    def open(self, lens: Lens, owner: str = "") -> dict[str, Any]:
        """Load a lens and begin a stream. Whoever holds its token can send frames."""
        self._check_room(owner)
        opened = self._call("open", lens)
        with self._opening:
            self._check_room(owner)
            known = sorted(self._streams.items(), key=lambda item: item[1].used)[1 - _REMEMBERED :]
            if self._most:
                ended = [token for token, stream in known if stream.owner == owner][: 1 - _A_VISITOR]
                known = [item for item in known if item[0] not in ended]
            token = secrets.token_urlsafe(16)
            self._streams = dict(known) | {token: _Stream(lens, owner, time.monotonic())}
        return {"token": token, **opened}

    def _check_room(self, apart_from: str | None = None) -> None:
        others = [stream for stream in self._streams.values() if stream.owner != apart_from]
        if self._most and sum(time.monotonic() - stream.used < _IDLE_SECONDS for stream in others) >= self._most:
            raise InputError(f"{self._most} webcams are on, the most that this server takes; try again in a while.")

    async def look(self, token: str, jpeg: bytes, held: Held | None) -> Seen | None:
        """Classify a frame, or return None if a newer one came before its turn."""
        if (stream := self._streams.get(token)) is None:
            raise InputError("The server no longer knows this stream; start the camera again.")
        if time.monotonic() - stream.used >= _IDLE_SECONDS:
            self._check_room()
        stream.used = time.monotonic()
        if (stale := self._line.get(token)) and not stale[1].done():
            stale[1].set_result(None)
        answer: asyncio.Future[Seen | None] = asyncio.Future()
        self._line[token] = Look(stream.lens, jpeg, held), answer  # It keeps the stale frame's place.
        if self._free:
            self._free -= 1
            self._serve()
        return await answer

    def _serve(self) -> None:
        """Give a lane the frames that have waited longest, or free it."""
        batch = [self._line.popitem(last=False)[1] for _ in range(min(_FRAMES_AT_ONCE, len(self._line)))]
        if not batch:
            self._free += 1
            return

        def hand_out(looking: asyncio.Future[list[Seen | InputError]]) -> None:
            results = [error] * len(batch) if (error := looking.exception()) else looking.result()
            for (_, answer), result in zip(batch, results, strict=True):
                if not answer.done():
                    answer.set_exception(result) if isinstance(result, BaseException) else answer.set_result(result)
            self._serve()

        looks = [look for look, _ in batch]
        asyncio.wrap_future(self._lanes.submit(self._call, "look", looks)).add_done_callback(hand_out)
