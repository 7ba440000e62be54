"""A real server on 127.0.0.1. The tests use it too."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

APP = Path(__file__).parents[1] / "app.py"


class Server(NamedTuple):
    address: str
    process: psutil.Process


@contextmanager
def serving(
    *flags: str | Path, program: Sequence[str | Path] = (APP,), env: Mapping[str, str] = {}, cwd: Path | None = None
) -> Iterator[Server]:
    command = [sys.executable, *program, "--host", "127.0.0.1", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**os.environ, **env}, cwd=cwd) as app:
        process = psutil.Process(app.pid)
        try:
            address = next(filter(None, (re.search(r"is at (http\S+)", line) for line in app.stdout or ())), None)
            if not address:
                raise RuntimeError("The server did not start.")
            yield Server(address[1], process)
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in process.children(recursive=True):
                    child.kill()
            app.terminate()
            with suppress(subprocess.TimeoutExpired):
                app.wait(3)
            app.kill()
