"""The runs and sweeps in a folder: listing, comparing and deleting them. No torch is needed."""

import json
import os
import shutil
import time
from collections.abc import Collection, Sequence, Set
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from workbench.attacks.settings import Settings
from workbench.errors import InputError
from workbench.runs.folder import Run, held, is_held
from workbench.runs.recall import settings_of, stored_settings
from workbench.runs.sweeps.results import Sweep
from workbench.runs.wording import Table, counted, percent

UPLOADS = ".uploads"


class Entry(NamedTuple):
    folder: Path
    kind: str
    created: datetime
    about: str
    stored_status: str
    result: str
    uploads: frozenset[str]
    """The names of the kept uploads that it needs."""

    @property
    def status(self) -> str:
        return "interrupted" if self.stored_status == "running" and not is_held(self.folder) else self.stored_status


def entries(home: Path) -> list[Entry]:
    """The newest first. A file is read again only when it has changed."""
    found = []
    for folder in os.scandir(home) if home.is_dir() else ():
        for name in ("run.json", "sweep.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                file = Path(folder.path, name)
                found.append(_entry(file, file.stat().st_mtime_ns))
                break
    return sorted(found, key=lambda entry: (entry.created, entry.folder.name), reverse=True)


@lru_cache(maxsize=50_000)
def _entry(file: Path, changed: int) -> Entry:
    stored = json.loads(file.read_bytes())
    settings = stored.get("settings") or {}
    places = (Path(value).parts for value in settings.values() if isinstance(value, str) and UPLOADS in value)
    uploads = frozenset(parts[parts.index(UPLOADS) + 1] for parts in places if UPLOADS in parts[:-1])
    if file.name == "sweep.json":
        status = "running" if stored.get("running") else "stopped" if stored.get("missing") else "finished"
        when, kind = datetime.fromtimestamp(changed / 1e9).astimezone(), stored.get("kind") or "sweep"
        about, rows = stored["title"], counted(len(stored["rows"]), "row")
        if kind == "transfer" and not settings.get("runs"):
            about = ", ".join(str(settings.get(name)) for name in ("surrogates", "preset", "eps"))
        return Entry(file.parent, kind, when, about, status, rows, uploads)
    summary = stored.get("summary") or {}
    result = f"{percent(asr['rate'])} success" if (asr := summary.get("asr")) and asr["count"] else "–"
    if videos := summary.get("videos"):
        result = counted(sum(video["frames"] for video in videos), "frame")
    if transfer := summary.get("transfer", {}).get("All victims"):
        result = f"{percent(transfer['rate'])} transfer"
    if summary.get("audit"):
        result = f"{percent(list(summary['audit']['robust'].values())[-1]['rate'])} robust"
        result += ", in doubt" * (not all(check["passed"] for check in summary["audit"]["checks"]))
    words = (
        Path(stored["model"]["source"]).name,
        *(settings.get(name) for name in ("preset", "target", "eps", "defence")),
    )
    about, when = ", ".join(map(str, filter(None, words))), datetime.fromisoformat(stored["created"]).astimezone()
    return Entry(file.parent, stored["kind"], when, about, stored["status"], result, uploads)


def open_any(folder: Path) -> Run | Sweep:
    return Sweep.open(folder) if (folder / "sweep.json").exists() else Run.open(folder)


def settings_in(folder: Path, **changes: Any) -> Settings:
    """Of the job that fills this folder."""
    opened = open_any(folder)
    if isinstance(opened, Run):
        if opened.manifest.command is None:
            raise InputError("This run's model was a Python object, so it can go on only from Python.")
        return settings_of(opened.manifest, **changes)
    if not opened.record.command:
        raise InputError("This sweep does not say how it was started; give its command again.")
    return stored_settings(opened.record.kind, opened.record.settings, **changes)


def differences(folders: Sequence[Path]) -> Table:
    """The settings that some runs all have, and differ in."""
    opened = [open_any(folder) for folder in folders]
    columns = [(one.manifest if isinstance(one, Run) else one.record).settings for one in opened]
    names = [name for name in columns[0] if name != "out" and all(name in own for own in columns)]
    rows = [[name, *("–" if own[name] in (None, "") else str(own[name]) for own in columns)] for name in names]
    return Table(["Setting", *(folder.name for folder in folders)], [row for row in rows if len(set(row[1:])) > 1])


def delete(entry: Entry, busy: Set[str] = frozenset()) -> None:
    """With the uploads that no other run needs, unless they are `busy`."""
    home = entry.folder.parent
    with held(entry.folder):
        for name in ("run.json", "sweep.json"):
            (entry.folder / name).unlink(missing_ok=True)
    shutil.rmtree(entry.folder, ignore_errors=True)
    forget_uploads(home, entry.uploads - busy)


def forget_uploads(home: Path, due: Collection[str] = ()) -> None:
    """Delete the kept uploads that no run needs: those named, and any that a job has had a day to claim."""
    kept = list((home / UPLOADS).glob("*"))
    needed = {name for entry in entries(home) for name in entry.uploads} if kept else set()
    for folder in kept:
        if folder.name not in needed and (folder.name in due or time.time() - folder.stat().st_mtime > 24 * 3600):
            shutil.rmtree(folder, ignore_errors=True)
