"""A run on disk: reading it, and writing each of its files whole or not at all."""

import errno
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from workbench import paths
from workbench.attacks.settings import KINDS
from workbench.errors import DiskFull, InputError
from workbench.judge.verdicts import Verdict
from workbench.runs.records import FORMAT, ImageRecord, Manifest, RunSummary

_LOCK = ".lock"
_NO_PART_OF_THE_JOB = ("out", "time_limit", "share_time", "device", "batch_size", "fail_under")


class Run:
    """A run folder. Opening one needs no torch and loads no model."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        try:
            stored = json.loads((folder / "run.json").read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(f"'{folder}' was written by a newer release (format {stored['format']}); upgrade.")
            return cls(folder, Manifest.model_validate(stored))
        except (OSError, json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
            raise InputError(f"'{folder}' is not a run folder: it has no readable run.json.") from error

    @classmethod
    def start(cls, folder: Path, manifest: Manifest, check_unchanged: Callable[["Run"], None]) -> Self:
        """Begin a run, or take up the one in `folder` if it is the same job. Nothing else is overwritten."""
        run = cls(folder, manifest)
        if (run.folder / "run.json").exists():
            earlier = cls.open(run.folder).manifest
            if difference := _difference(earlier, manifest):
                raise InputError(f"'{run.folder}' holds a run with {difference}; choose another output folder.")
            check_unchanged(run)
            manifest.created = earlier.created
            manifest.timings = earlier.timings
        run.save()
        return run

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, status={self.status!r})"

    @property
    def status(self) -> str:
        """That of `run.json`, or "interrupted" if that says running and nothing is."""
        return "interrupted" if self.manifest.status == "running" and not is_held(self.folder) else self.manifest.status

    @property
    def summary(self) -> RunSummary | None:
        return self.manifest.summary

    def clean(self, stem: str) -> Path:
        return self.folder / "clean" / f"{stem}.png"

    def adversarial(self, stem: str) -> Path:
        return self.folder / "adversarial" / f"{stem}.png"

    def latest(self, stem: str) -> Path:
        """While an attack that keeps its last step is unfinished, where it stands."""
        return self.folder / "records" / f"{stem}.png"

    def snapshot(self, stem: str, step: int) -> Path:
        return self.folder / "steps" / stem / f"{step}.png"

    def snapshots(self, stem: str) -> dict[int, Path]:
        return {int(file.stem): file for file in self.snapshot(stem, 0).parent.glob("*.png")}

    def arm(self, name: str, stem: str) -> Path:
        """The image of an attack that ran alongside, as a control."""
        return self.folder / "controls" / name / f"{stem}.png"

    def arms(self, stem: str) -> dict[str, Path]:
        files = {folder.name: self.arm(folder.name, stem) for folder in (self.folder / "controls").glob("*")}
        return {name: file for name, file in files.items() if file.exists()}

    @property
    def patch(self) -> Path:
        return self.folder / "patch.png"

    def video(self, stem: str) -> Path:
        return self.folder / "videos" / f"{stem}.mp4"

    def record(self, stem: str) -> ImageRecord | None:
        path = self._record_path(stem)
        return ImageRecord.model_validate_json(path.read_bytes()) if path.exists() else None

    def records(self, first: int = 0) -> Iterator[ImageRecord]:
        for path in sorted((self.folder / "records").glob("*.json"))[first:]:
            yield ImageRecord.model_validate_json(path.read_bytes())

    def verdicts(self) -> Iterator[tuple[str, Verdict]]:
        return ((record.stem, record.verdict) for record in self.records() if record.verdict)

    def save(self) -> None:
        write_json(self.folder / "run.json", self.manifest)

    def save_record(self, record: ImageRecord) -> None:
        write_json(self._record_path(record.stem), record)

    def _record_path(self, stem: str) -> Path:
        return self.folder / "records" / f"{stem}.json"


def check_out(out: Path | None, what: str = "run") -> None:
    """Refuse a folder that holds anything but a run, or a sweep, before any time is spent."""
    if out is None or not out.exists() or (out / f"{what}.json").exists():
        return
    if not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir()):
        raise InputError(f"'{out}' already exists and is not a {what}; choose a new or empty folder.")


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keep other jobs out of a folder. The system lets go of the lock however its process ends."""
    lock = FileLock(folder / _LOCK, thread_local=False)
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise InputError(f"Another job is at work in '{folder}'; wait for it, or choose another folder.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / _LOCK).unlink()


def is_held(folder: Path) -> bool:
    try:
        if (folder / _LOCK).exists():
            with FileLock(folder / _LOCK, blocking=False):
                pass
    except OSError as error:
        return isinstance(error, Timeout)
    return False


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"The disk is full, at '{path}'. Make room, and run it again to go on.") from error
        raise InputError(f"'{path}' cannot be written ({error.strerror}).") from error


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Give a place to write to, which becomes `path` if all goes well."""
    partial = path.with_name(f".{os.getpid()}{path.suffix}.partial")
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, model: BaseModel) -> None:
    write_file(path, model.model_dump_json(indent=1).encode())


def new_folder(manifest: Manifest) -> Path:
    model = re.sub(r"[^\w.-]+", "-", Path(manifest.settings["model"] or manifest.model.source).name)[:40]
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{manifest.kind}-{model}"
    for number in count(1):
        folder = paths.runs_folder() / (name if number == 1 else f"{name}-{number}")
        with _writing(folder), suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def _difference(earlier: Manifest, now: Manifest) -> str | None:
    """Name what keeps two runs from being one job. Where and how fast a job runs is no part of it."""
    if earlier.kind != now.kind:
        return "another kind of attack"
    for name, value in now.settings.items():
        default = KINDS[now.kind].model_fields[name].default  # For a setting that came after the earlier run.
        was = earlier.settings.get(name, str(default) if isinstance(default, Path) else default)
        if was != value and name not in _NO_PART_OF_THE_JOB:
            return f"other settings ({name} was {was}, and is now {value})"
    weights = [[model.model_dump(exclude={"judge_dtype"}) for model in run.models] for run in (earlier, now)]
    if weights[0] != weights[1]:
        return "other weights"
    return "other prompts, labels or input files" if earlier.inputs != now.inputs else None
