"""Visitors' streams. They take turns on a few lanes, and only a stream's newest frame ever waits for one."""

import asyncio
import multiprocessing
import os
import secrets
import signal
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.managers import BaseManager
from typing import Any

import psutil

from workbench.errors import InputError
from workbench.runs.camera.messages import Held, Lens

_REMEMBERED = 1000
# Lanes that each have their own cores lose little when a training job or the browser takes some. One
# model pass over all the cores would wait, at every layer, for whichever thread was put aside.
_LANES = 2


class _ViewerProcess(BaseManager):
    pass


def _viewer(threads: int) -> Any:
    from workbench.runs.camera.viewer import Viewer

    return Viewer(threads)


def _end_with_the_page() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


_ViewerProcess.register("Viewer", _viewer)


class Streams:
    def __init__(self) -> None:
        self._streams: OrderedDict[str, Lens] = OrderedDict()
        self._lanes, self._free = ThreadPoolExecutor(_LANES), _LANES
        self._line: OrderedDict[str, asyncio.Future[bool]] = OrderedDict()
        self._starting = threading.Lock()
        self._viewer: Any = None

    def _call(self, method: str, *arguments: object) -> Any:
        with self._starting:
            if self._viewer is None:
                process: Any = _ViewerProcess(ctx=multiprocessing.get_context("spawn"))
                process.start(_end_with_the_page)
                self._viewer = process.Viewer(max(1, (psutil.cpu_count(logical=False) or 2) // _LANES))
            viewer = self._viewer
        try:
            return getattr(viewer, method)(*arguments)
        except (EOFError, OSError) as error:
            if self._viewer is viewer:
                self._viewer = None
            raise InputError("The webcam's model stopped, most likely for lack of memory; start again.") from error

    def open(self, lens: Lens) -> dict[str, Any]:
        """Load a lens and begin a stream. Whoever holds its token can send frames."""
        described, token = self._call("open", lens), secrets.token_urlsafe(16)
        self._streams[token] = lens
        if len(self._streams) > _REMEMBERED:
            self._streams.popitem(last=False)
        return {"token": token, **described}

    async def look(self, token: str, jpeg: bytes, held: Held | None) -> dict[str, Any] | None:
        """Classify a frame, or return None if a newer one came before its turn."""
        if (lens := self._streams.get(token)) is None:
            raise InputError("The server no longer knows this stream; reload the page.")
        self._streams.move_to_end(token)
        if not await self._turn(token):
            return None
        looking: asyncio.Future[dict[str, Any]]
        looking = asyncio.wrap_future(self._lanes.submit(self._call, "look", lens, jpeg, held))
        looking.add_done_callback(lambda _: self._pass_on())
        return await asyncio.shield(looking)

    async def _turn(self, token: str) -> bool:
        if self._free:
            self._free -= 1
            return True
        if (stale := self._line.get(token)) and not stale.done():
            stale.set_result(False)
        turn: asyncio.Future[bool] = asyncio.Future()
        self._line[token] = turn  # It keeps the stale frame's place.
        return await turn

    def _pass_on(self) -> None:
        while self._line:
            if not (turn := self._line.popitem(last=False)[1]).done():
                turn.set_result(True)
                return
        self._free += 1
