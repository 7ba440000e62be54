import asyncio
import threading

import pytest

from workbench import InputError
from workbench.runs.camera.messages import Lens
from workbench.runs.camera.streams import Streams


def test_only_a_streams_newest_frame_waits_and_streams_share_a_pass(monkeypatch):
    gate, looked = threading.Semaphore(0), []

    def call(method, looks):
        if method != "look":
            return {}
        looked.append([look.jpeg for look in looks])
        gate.acquire(timeout=5)
        return [{"frame": look.jpeg} for look in looks]

    streams = Streams()
    monkeypatch.setattr(streams, "_call", call)
    busy, quiet = (streams.open(Lens("model", None, None))["token"] for _ in range(2))

    async def send():
        frames = [(busy, b"1"), (busy, b"2"), (busy, b"3"), (quiet, b"a"), (busy, b"4"), (busy, b"5")]
        answers = [asyncio.create_task(streams.look(token, frame, None)) for token, frame in frames]
        for _ in range(4):
            await asyncio.sleep(0.05)
            gate.release()
        return [answer and answer["frame"] for answer in await asyncio.gather(*answers)]

    assert asyncio.run(send()) == [b"1", b"2", None, b"a", None, b"5"]
    assert looked[2:] == [[b"5", b"a"]]


def test_a_lens_that_cannot_open_takes_no_place_and_ends_no_stream(monkeypatch):
    def call(method, given):
        if method == "open" and given.model == "missing":
            raise InputError("There is no such model.")
        return {} if method == "open" else [{"seen": True}]

    streams = Streams(most=2)
    monkeypatch.setattr(streams, "_call", call)
    token = streams.open(Lens("model", None, None), "one")["token"]
    for owner in ("one", "one", "two"):
        with pytest.raises(InputError, match="no such model"):
            streams.open(Lens("missing", None, None), owner)
    assert asyncio.run(streams.look(token, b"", None)) == {"seen": True}
    streams.open(Lens("model", None, None), "three")
    with pytest.raises(InputError, match="2 webcams are on"):
        streams.open(Lens("model", None, None), "four")
