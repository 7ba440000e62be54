"""Many visitors on one hosted server: a mix of everything, and then a class that all hold up their webcams."""

import io
import json
import random
import secrets
import tempfile
import threading
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import psutil

from benchmarks.common import labelled_photos, parser, print_table
from benchmarks.serving import Server, serving
from workbench.images import read_image

_MODEL = "resnet18"
_ATTACKS: list[tuple[str, dict[str, Any]]] = [
    ("classifier", {"model": _MODEL, "target": "toaster", "eps": 4}),
    ("classifier", {"model": "resnet50"}),
    ("query", {"model": _MODEL, "preset": "par", "queries": 40}),
    ("audit", {"model": _MODEL, "eps": "2,8", "surrogates": ""}),
]


class Refused(Exception):
    pass


class Visitor:
    """Speaks to the endpoints over plain HTTP, which costs the cores that it shares with the server least."""

    def __init__(self, address: str, number: int, photos: list[Path]) -> None:
        self._http, self._dice = httpx.Client(base_url=address, timeout=600), random.Random(number)
        self._http.get("/")
        self._photo, self._name = photos[number % len(photos)], f"visitor{number}"
        read_image(self._photo).resize((640, 480)).save(frame := io.BytesIO(), "JPEG", quality=90)
        self._frame, self._runs = frame.getvalue(), set[str]()
        self.counts = Counter[str]()

    def _call(self, name: str, *data: object) -> Iterator[list[Any]]:
        event = self._http.post(f"/gradio_api/call/{name}", json={"data": data}).raise_for_status().json()["event_id"]
        with self._http.stream("GET", f"/gradio_api/call/{name}/{event}") as answer:
            kind = ""
            for line in answer.iter_lines():
                field, _, value = line.partition(": ")
                kind = value if field == "event" else kind
                if field == "data" and kind == "error":
                    raise Refused(value)
                if field == "data" and kind != "heartbeat":
                    yield json.loads(value)

    def _begin(self, kind: str, settings: dict[str, Any], content: bytes) -> Any:
        name = f"{self._name}-{secrets.token_hex(3)}.jpg"
        (path,) = self._http.post("/gradio_api/upload", files={"files": (name, content)}).raise_for_status().json()
        return self._call(kind, [{"path": path, "meta": {"_type": "gradio.FileData"}}], settings, None)

    def _receive(self, answers: Iterator[list[Any]], stopped: bool = False) -> None:
        *_, (result, file) = answers
        if not file:
            self.counts["stopped while waiting" if stopped else "LOST"] += 1
            return
        names = zipfile.ZipFile(io.BytesIO(self._http.get(file["url"]).raise_for_status().content)).namelist()
        own = all(
            name.startswith(f"clean/{self._name}-") for name in names if name.endswith(".png") and "clean/" in name
        )
        self._runs.add(result["run"])
        listed = {run["run"] for run in next(self._call("runs"))[0]}
        self.counts["results" if own and listed == self._runs else "SHOWN TO THE WRONG VISITOR"] += 1

    def attack(self) -> None:
        self._receive(self._begin(*self._dice.choice(_ATTACKS), self._photo.read_bytes()))

    def stop(self) -> None:
        answers = self._begin("classifier", {"model": _MODEL, "preset": "bim", "steps": 2000}, self._photo.read_bytes())
        job, patience = next(answers)[0]["job"], time.monotonic() + self._dice.uniform(0, 90)
        next(state for state, _ in answers if "Step" in state["message"] or time.monotonic() > patience)
        next(self._call("stop", job))
        self._receive(answers, stopped=True)

    def reload(self) -> None:
        with closing(self._begin(*self._dice.choice(_ATTACKS), self._photo.read_bytes())) as answers:
            job = next(answers)[0]["job"]
        self._http.get("/").raise_for_status()
        self._receive(self._call("follow", job))

    def bad_upload(self) -> None:
        try:
            list(self._begin("classifier", {"model": _MODEL}, self._dice.randbytes(50_000)))
        except Refused:
            return
        self.counts["BAD UPLOAD ACCEPTED"] += 1

    def stream(self, seconds: float = 5, gap: float = 0.5) -> float:
        """Send each frame once the last is answered, and return the answers a second."""
        token = next(self._call("camera", _MODEL))[0]["token"]
        began, frames = time.monotonic(), 0
        while time.monotonic() - began < seconds:
            frames += (
                self._http.post(f"/workbench/frames/{token}", content=self._frame).raise_for_status().status_code == 200
            )
            time.sleep(gap)
        return frames / (time.monotonic() - began)

    def mix(self, until: float) -> None:
        acts: list[Callable[[], object]] = [self.attack, self.stop, self.reload, self.bad_upload, self.stream]
        while time.monotonic() < until:
            time.sleep(self._dice.uniform(0, 10))
            act = self._dice.choice(acts)
            try:
                act()
                self.counts[act.__name__] += 1
            except Exception as error:
                self.counts[f"FAILED {act.__name__}: {error!r:.150}"] += 1


def watch(server: Server, done: threading.Event) -> list[tuple[float, float]]:
    """Every two seconds: how long the page took, and the gigabytes of the server and its children."""
    samples = []
    with httpx.Client(timeout=60) as http:
        while not done.wait(2):
            with suppress(psutil.NoSuchProcess):
                memory = sum(p.memory_info().rss for p in (server.process, *server.process.children(recursive=True)))
                samples.append((http.get(server.address).raise_for_status().elapsed.total_seconds(), memory / 2**30))
    return samples


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--visitors", type=int, default=20)
    options.add_argument("--minutes", type=float, default=10)
    options.add_argument("--class-seconds", type=float, default=30)
    given = options.parse_args()
    photos = [sample.path for sample in labelled_photos(given.photos)]
    with (
        tempfile.TemporaryDirectory() as runs,
        serving("--hosted", env={"WORKBENCH_RUNS": runs}) as server,
        ThreadPoolExecutor(given.visitors + 1) as threads,
    ):
        visitors, done = [Visitor(server.address, n, photos) for n in range(given.visitors)], threading.Event()
        if given.minutes:
            watching, until = threads.submit(watch, server, done), time.monotonic() + 60 * given.minutes
            list(threads.map(lambda visitor: visitor.mix(until), visitors))
            done.set()
            print_table(["Event", "Count"], sorted(sum((visitor.counts for visitor in visitors), Counter()).items()))
            samples = watching.result()
            fifths = [samples[part * len(samples) // 5 : (part + 1) * len(samples) // 5] for part in range(5)]
            print_table(
                ["Fifth of the time", "Page, median s", "Page, slowest s", "Most memory, GB"],
                [
                    [number, f"{median(page):.2f}", f"{max(page):.2f}", f"{max(memory):.2f}"]
                    for number, (page, memory) in enumerate((zip(*fifth, strict=True) for fifth in fifths), 1)
                ],
            )
        visitors[0].stream(2)
        rates = sorted(threads.map(lambda visitor: visitor.stream(given.class_seconds, 0), visitors))
        print_table(
            ["Webcams", "Slowest, frames a second", "Median"], [[len(rates), f"{rates[0]:.2f}", f"{median(rates):.2f}"]]
        )


if __name__ == "__main__":
    main()
