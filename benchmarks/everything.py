"""Time each kind of job through Python, the command line and the page, and the Runs tab with 1,000 runs.

Python and the command each start a new process. On the page, a real browser presses Repeat on Python's run.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

import workbench
from benchmarks.cases import Case, cases
from benchmarks.common import describe, print_table
from benchmarks.fake_camera import chromium
from benchmarks.profiled import PARTS
from benchmarks.serving import serving
from workbench.models.device import Hardware

_HOUR_MS = 3_600_000
Visit = Callable[[], AbstractContextManager[Page]]


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def python(*arguments: str | Path, cache: Path) -> tuple[float, str]:
    """Each has an empty cache of its own, so that none is spared another's work."""
    began, env = time.perf_counter(), os.environ | {"WORKBENCH_CACHE": str(cache)}
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, env=env)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - began, done.stdout


@contextmanager
def visiting(browser: Browser, address: str) -> Iterator[Page]:
    """An open page takes some of the processor, so none stays open while Python and the command are timed."""
    with browser.new_page() as page:
        page.goto(address)
        yield page


def open_run(page: Page, name: str) -> None:
    page.get_by_role("tab", name="Runs", exact=True).click()
    page.get_by_placeholder("Search").fill(name)
    page.get_by_text("1 run", exact=True).wait_for()
    page.locator(".wb-runs label").click()
    page.get_by_role("button", name="Repeat").wait_for()


def repeat(page: Page) -> None:
    page.get_by_role("button", name="Repeat").click()
    # A locator would search the whole page twice a second, on the cores that are being timed.
    is_over = "[...document.querySelectorAll('.wb-banner')].some(banner => banner.textContent.includes('This repeats'))"
    page.wait_for_function(is_over, polling=200, timeout=_HOUR_MS)


def row(name: str, case: Case, scratch: Path, visit: Visit | None, command: bool) -> list[str]:
    out = Path(tempfile.mkdtemp(dir=scratch / "runs", prefix="python-"))
    whole, printed = python(
        "benchmarks.profiled", case.function, json.dumps(case.settings), out, cache=scratch / f"{out.name}-cache"
    )
    parts, others = json.loads(printed.splitlines()[-1]), ["–", "–"]
    parts["Start-up"] += whole - sum(parts.get(part, 0) for part in PARTS)
    if command:
        words = [*shlex.split(workbench.open_run(out).manifest.command or ""), "--out", str(scratch / out.name)]
        others[0] = f"{python(*words, cache=scratch / f'{out.name}-cache-2')[0]:.1f}"
    if visit:
        with visit() as page:
            open_run(page, out.name)
            others[1] = f"{timed(lambda: repeat(page)):.1f}"
    shares = f"{parts.get('Model', 0) / whole:.0%}", f"{parts['Memory']:.1f}"
    return [name, f"{whole:.1f}", *others, *(f"{parts.get(part, 0):.1f}" for part in PARTS), *shares]


def history(page: Page, runs: Path, count: int) -> Iterator[list[object]]:
    small = min(runs.glob("python-*"), key=lambda folder: sum(file.stat().st_size for file in folder.rglob("*")))
    for number in range(count):
        shutil.copytree(small, runs / f"stored-{number:05}", copy_function=os.link)
    page.get_by_role("tab", name="VLM", exact=True).click()
    acts: dict[str, tuple[Callable[[], object], str]] = {
        "List": (page.get_by_role("tab", name="Runs", exact=True).click, f"{len([*runs.glob('*/run.json')])} runs"),
        "Next page": (page.get_by_role("button", name="Older").click, "page 2 of"),
        "Search": (lambda: page.get_by_placeholder("Search").fill("stored-0007"), "10 runs"),
    }
    for name, (act, text) in acts.items():
        seconds = timed(act) + timed(lambda text=text: expect(page.locator(".wb-pager")).to_contain_text(text))  # type: ignore[misc]
        yield [name, f"{seconds:.2f}"]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--only", nargs="+", default=[""], help="The cases whose names hold one of these.")
    options.add_argument("--without", nargs="+", default=[], choices=["command", "page"])
    options.add_argument("--inputs", type=Path, help="Keep the inputs here, for next time.")
    given = options.parse_args()
    print(describe(Hardware.choose()))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        (runs := (scratch := Path(folder)) / "runs").mkdir()
        chosen = {n: case for n, case in cases(given.inputs or scratch).items() if any(o in n for o in given.only)}
        with serving(env={"WORKBENCH_RUNS": str(runs), "WORKBENCH_CACHE": str(scratch / "cache")}) as server:
            visit = None if "page" in given.without else partial(visiting, chromium(playwright), server.address)
            time.sleep(15)  # The server's worker imports torch meanwhile.
            rows = (row(name, case, scratch, visit, "command" not in given.without) for name, case in chosen.items())
            print_table(["Job", "Python", "Command", "Page", *PARTS, "In the model", "GB"], rows)
            if visit:
                with visit() as page:
                    print_table(["With 1,000 runs", "Seconds"], history(page, runs, 1000))


if __name__ == "__main__":
    main()
