"""Deleting what has expired, and then the oldest of the rest while the disk holds too much."""

import shutil
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.hosting.limits import Limits
from workbench.runs.folder import is_held

_ROUND_SECONDS = 20
# Room is made before the cap is reached, so that uploads are seldom refused.
_TRIM_TO = 0.8


def measure(place: Path) -> tuple[float, int]:
    """When anything in it last changed, and its bytes. The links to a file share those."""
    changed, size = 0.0, 0
    for path in (place, *place.rglob("*")):
        with suppress(OSError):
            stat = path.stat()
            changed, size = max(changed, stat.st_mtime), size + stat.st_size // (stat.st_nlink if path.is_file() else 1)
    return changed, size


@dataclass
class Janitor:
    limits: Limits
    items: Callable[[], Iterable[Path]]
    """The files and folders that may go, each as a whole."""
    needed: Callable[[], Iterable[Path]]
    """By jobs that are not over."""
    used: int = 0
    """Bytes, as of the last round and the uploads since."""

    def start(self) -> None:
        def rounds() -> None:
            while True:
                with suppress(OSError):
                    self.tidy()
                time.sleep(_ROUND_SECONDS)

        threading.Thread(target=rounds, daemon=True).start()

    def tidy(self) -> None:
        found = sorted((*measure(item), item) for item in self.items())
        needed = {parent for path in self.needed() for parent in (path, *path.parents)}
        used, expiry = sum(size for _, size, _ in found), time.time() - 3600 * self.limits.hours
        for changed, size, item in found:
            due = changed < expiry or used > _TRIM_TO * self.limits.disk_megabytes * 2**20
            if due and item not in needed and not is_held(item):
                shutil.rmtree(item, ignore_errors=True) if item.is_dir() else item.unlink(missing_ok=True)
                used -= size
        self.used = used
