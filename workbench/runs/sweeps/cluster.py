"""A sweep's runs on a Dask cluster. Inputs go out and run folders come back as zips, so no disk is shared."""

import hashlib
import io
import json
import shutil
import tempfile
import threading
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from workbench import paths
from workbench.attacks.settings import Settings
from workbench.errors import InputError, explain, first_line
from workbench.runs.folder import Run, write_file
from workbench.runs.report import report_html
from workbench.runs.reproduce import command_line
from workbench.runs.runner import run_events
from workbench.version import __version__

MAX_GIGABYTES = 4
_MAY_NAME_FILES = (
    "model",
    "victims",
    "surrogate",
    "surrogates",
    "concept",
    "others",
    "patch",
    "clip",
    "reference_model",
)
_ONE_AT_A_TIME = threading.Lock()
"""A worker's threads share its models."""


class Cluster:
    size = 256

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError("A cluster needs Dask: run `pip install distributed` here and on its workers.") from error
        try:
            self._client: Any = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at '{address}' ({first_line(error)}).") from error
        self._parcels: dict[Path, Any] = {}
        self._running: list[Any] = []
        self._sending, self._stopped = threading.Lock(), False

    def perform(self, settings: Settings) -> None:
        from distributed import KilledWorker

        assert settings.out
        with self._sending:
            if self._stopped:
                return
            parcels = {str(place): self._parcel(place) for place in _places(settings)}
            self._running.append(future := self._client.submit(_perform, settings, parcels, __version__, pure=False))
        try:
            packed, places = future.result()
        except KilledWorker as error:
            raise InputError("Several workers died on this run, most likely for lack of memory.") from error
        except CancelledError:
            return
        finally:
            with self._sending:
                self._running.remove(future)
        _receive(packed, places, settings)

    def _parcel(self, place: Path) -> Any:
        """As a task, which the scheduler can hand out again when a worker dies; scattered data would be lost."""
        if place not in self._parcels:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of its size.
                self._parcels[place] = self._client.submit(bytes, _pack(place))
        return self._parcels[place]

    def stop(self) -> None:
        with self._sending:
            self._stopped = True
            self._client.cancel(list(self._running))

    def close(self) -> None:
        self._client.close()


def _places(settings: Settings) -> Iterator[Path]:
    for name, value in settings:
        if isinstance(value, Path) and name != "out" and value.exists():
            yield value
        elif name in _MAY_NAME_FILES and value:
            yield from (Path(word) for word in value.split(",") if paths.place(word))


def _pack(place: Path) -> bytes:
    place = place.expanduser().resolve()
    files = [file for file in sorted([place, *place.glob("**/*"), *place.glob("*/*")]) if file.is_file()]
    if sum(file.stat().st_size for file in set(files)) > MAX_GIGABYTES * 2**30:
        raise InputError(f"'{place.name}' holds more than the {MAX_GIGABYTES} GB that can be sent to a cluster.")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", strict_timestamps=False) as archive:
        for file in dict.fromkeys(files):
            archive.write(file, file.relative_to(place.parent))
    return buffer.getvalue()


def _unpack(packed: bytes, folder: Path) -> Path:
    """Give the one file or folder that a zip holds. `folder` appears whole."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as filling:
            zipfile.ZipFile(io.BytesIO(packed)).extractall(Path(filling, "all"))
            if not folder.exists():  # Workers on one machine share their cache.
                Path(filling, "all").rename(folder)
    return next(folder.iterdir(), folder)


def _perform(settings: Settings, parcels: Mapping[str, bytes], version: str) -> tuple[bytes, dict[str, str]]:
    """On a worker. Return the run, and for each path here the one that it stands for."""
    if version != __version__:
        raise InputError(f"A worker has version {__version__} of the workbench, and this machine has {version}.")
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory() as scratch:
        here = {
            name: str(_unpack(packed, paths.cache_folder("parcels") / hashlib.sha256(packed).hexdigest()))
            for name, packed in parcels.items()
        }
        moved: dict[str, Any] = {"out": Path(scratch, "run"), "preset": type(settings).model_fields["preset"].default}
        for name, value in settings:
            if isinstance(value, Path) and str(value) in here:
                moved[name] = Path(here[str(value)])
            elif name in _MAY_NAME_FILES and value:
                moved[name] = ",".join(here.get(str(Path(word)), word) for word in value.split(","))
        try:
            for _ in run_events(settings.model_copy(update=moved)):
                pass
        except Exception as error:
            raise InputError(_renamed(explain(error), {path: name for name, path in here.items()})) from None
        return _pack(moved["out"]), {path: name for name, path in here.items()}


def _renamed(text: str, names: Mapping[str, str]) -> str:
    for theirs, ours in names.items():
        text = text.replace(theirs, ours)
    return text


def _receive(packed: bytes, places: Mapping[str, str], settings: Settings) -> None:
    """Put a run in its place, as if it had been made here."""
    assert settings.out
    quoted = {json.dumps(a, ensure_ascii=False)[1:-1]: json.dumps(b)[1:-1] for a, b in places.items()}
    settings.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=settings.out.parent, prefix=".") as scratch:
        folder = _unpack(packed, Path(scratch, "run"))
        for file in (folder / "run.json", *folder.glob("records/*.json")):
            write_file(file, _renamed(file.read_text(encoding="utf-8"), quoted).encode())
        run = Run.open(folder)
        run.manifest.settings |= {"out": str(settings.out)} | ({"preset": settings.preset} if settings.preset else {})
        run.manifest.command = command_line(settings)
        run.save()
        write_file(folder / "report.html", report_html(run).encode())
        shutil.rmtree(settings.out, ignore_errors=True)  # What an earlier attempt left unfinished.
        folder.rename(settings.out)
