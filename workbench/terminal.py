"""A run in a terminal: a progress bar, Ctrl-C as Stop, and a summary."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Column, Table
from rich.text import Text

from workbench.attacks.settings import BudgetSettings, Settings
from workbench.collecting import uncollected
from workbench.events import Finished, Notice, Progress, Started, Status
from workbench.runs import wording
from workbench.runs.audits.report import gate
from workbench.runs.folder import Run
from workbench.runs.history import open_any
from workbench.runs.report import digest
from workbench.runs.sweeps.plan import Plan
from workbench.runs.sweeps.results import Sweep

_LOG_SECONDS = 10


def run_in_terminal(settings: Settings, plan: Plan | None = None) -> int:
    """Run what the settings say, or else `plan`, into their folder."""
    errors = Console(stderr=True)
    columns = SpinnerColumn(), BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    if isinstance(settings, BudgetSettings) and not plan and settings.kind != "transfer":
        opening = f"{settings.preset} on {settings.model}, {settings.norm} eps {settings.eps}"
        errors.print(_plain(opening), soft_wrap=True)
    logged, validated = -float("inf"), None
    with Bar(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        with uncollected():
            from workbench.runs.sweeps.running import sweep_events
            from workbench.runs.tasks import events_of

        with _ctrl_c() as stopped:
            for event in sweep_events(plan, settings, stop=stopped) if plan else events_of(settings, stop=stopped):
                if isinstance(event, Started) and not settings.out and hasattr(settings, "time_limit"):
                    errors.print(
                        _plain(f"If this is interrupted, go on by adding --out {event.folder}"), soft_wrap=True
                    )
                if isinstance(event, Notice):
                    errors.print(_plain(event.message), soft_wrap=True)
                if isinstance(event, Finished):
                    break
                if isinstance(event, Status | Progress):
                    validated = event.validation[1] if isinstance(event, Progress) and event.validation else validated
                    line = _describe(event, validated) + (
                        " · stopping; Ctrl-C again to quit at once" if stopped() else ""
                    )
                    bar.update(task, description=line, completed=min(event.fraction or 0, 0.999))
                    if not errors.is_terminal and time.monotonic() - logged >= _LOG_SECONDS:
                        errors.print(_plain(line), soft_wrap=True)
                        logged = time.monotonic()
            else:
                if not stopped():  # Only an estimate was asked for.
                    return 0
                errors.print("Stopped before the attack began.")
                return 130
    result = open_any(event.folder)
    _summarise(result, Console(width=None if sys.stdout.isatty() else 200))
    if isinstance(result, Sweep):
        return int(result.record.failed_gates > 0)
    return int((verdict := gate(result)) is not None and not verdict[0])


@contextmanager
def _ctrl_c() -> Iterator[Callable[[], bool]]:
    """Make the first Ctrl-C a request to stop. The second interrupts as usual."""
    asked = threading.Event()

    def ask(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = signal.signal(signal.SIGINT, ask)
    try:
        yield asked.is_set
    finally:
        signal.signal(signal.SIGINT, before)


def _describe(event: Status | Progress, validated: float | None) -> str:
    if isinstance(event, Status):
        return event.message
    unit = "query" if event.by_query else "step"
    pieces = [f"{event.images_done}/{event.images} images"] * (event.images > 1) + [
        f"{unit} {event.step}/{event.steps}"
    ]
    pieces += [event.stage] * bool(event.stage)
    if event.loss is not None:
        pieces.append(
            f"L2 {event.loss:.2f}" if event.by_query else f"loss {event.loss:.2f} · success about {event.success:.0%}"
        )
    if validated is not None:
        pieces.append(f"validation {validated:.0%}")
    if event.seconds_left is not None:
        pieces.append(f"up to {wording.duration(event.seconds_left)} left")
    return " · ".join(pieces)


def _plain(text: str, style: str = "") -> Text:
    """Names and answers are text: neither markup nor escape codes."""
    return Text("".join(c if c.isprintable() else " " for c in text), style)


def _summarise(result: Run | Sweep, console: Console) -> None:
    words = digest(result) if isinstance(result, Run) else result.digest()
    for header, rows in words.tables:
        table = Table(*(Column(_plain(name), overflow="fold") for name in header), box=None)
        for row in rows:
            table.add_row(*map(_plain, row))
        console.print(table, "")
    console.print(_plain(words.headline.text, "bold"), soft_wrap=True)
    for line in (*words.notes, words.provenance, f"Saved in {result.folder}"):
        console.print(_plain(line), soft_wrap=True)
