"""A run in a terminal: a progress bar, Ctrl-C as Stop, and a summary."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Table
from rich.text import Text

from workbench.attacks.settings import Settings
from workbench.events import Finished, Progress, Status
from workbench.runs import wording
from workbench.runs.folder import Run
from workbench.runs.records import ImageRecord

_ROWS = 20
_LOG_SECONDS = 10


def run_in_terminal(settings: Settings) -> int:
    errors = Console(stderr=True)
    columns = SpinnerColumn(), BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    errors.print(_plain(f"{settings.preset} on {settings.model}, {settings.norm} eps {settings.eps}"), soft_wrap=True)
    logged = -float("inf")
    with Bar(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        from workbench.runs.runner import run_events

        with _ctrl_c() as stopped:
            for event in run_events(settings, stop=stopped):
                if isinstance(event, Finished):
                    break
                if isinstance(event, Status | Progress):
                    line = _describe(event) + (" · stopping; Ctrl-C again to quit at once" if stopped() else "")
                    bar.update(task, description=line, completed=min(event.fraction or 0, 0.999))
                    if not errors.is_terminal and time.monotonic() - logged >= _LOG_SECONDS:
                        errors.print(_plain(line), soft_wrap=True)
                        logged = time.monotonic()
            else:
                errors.print("Stopped before the attack began.")
                return 130
    _summarise(Run.open(event.folder), Console())
    return 0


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


def _describe(event: Status | Progress) -> str:
    if isinstance(event, Status):
        return event.message
    pieces = [f"{event.images_done}/{event.images} images"] * (event.images > 1) + [f"step {event.step}/{event.steps}"]
    if event.loss is not None:
        pieces.append(f"loss {event.loss:.2f} · success about {event.success:.0%}")
    if event.seconds_left is not None:
        pieces.append(f"up to {wording.duration(event.seconds_left)} left")
    return " · ".join(pieces)


def _plain(text: str, style: str = "") -> Text:
    """Names and answers are text: neither markup nor escape codes."""
    return Text("".join(c if c.isprintable() else " " for c in text), style)


def _summarise(run: Run, console: Console) -> None:
    manifest, records = run.manifest, list(run.records())
    if summary := manifest.summary:
        outputs = ("Success",) if manifest.kind == "vlm" else ("Clean", "Adversarial", "Success")
        table = Table("Image", *outputs, "Steps", "L∞", "PSNR", box=None)
        for record in records[:_ROWS]:
            table.add_row(*map(_plain, _row(record)))
        if len(records) > _ROWS:
            table.add_row(f"and {len(records) - _ROWS} more")
        console.print(table, "")
        if summary.asr_by_task:
            tasks = Table("Task", "Success", "Rate", "95% interval", box=None)
            for task, rate in summary.asr_by_task.items():
                cells = f"{rate.successes} of {rate.count}", wording.percent(rate.rate), wording.interval(rate)
                tasks.add_row(_plain(wording.task_name(task)), *cells)
            console.print(tasks, "")
    console.print(_plain(wording.headline(manifest, records).text, "bold"), soft_wrap=True)
    for line in (*wording.notes(manifest, records), wording.provenance(manifest), f"Saved in {run.folder}"):
        console.print(_plain(line), soft_wrap=True)


def _row(record: ImageRecord) -> list[str]:
    if not (verdict := record.verdict):
        return [record.stem]
    counted = [trial.success for trial in verdict.trials if not trial.already]
    if verdict.kind == "vlm":
        outputs = [f"{sum(counted)} of {len(counted)}"]
    else:
        (trial,) = verdict.trials
        outputs = [trial.clean, trial.adversarial, "already" if trial.already else "yes" if trial.success else "no"]
    psnr = verdict.distortion.psnr
    return [
        record.stem,
        *outputs,
        str(record.steps),
        f"{verdict.distortion.linf}/255",
        f"{psnr:.1f} dB" if psnr else "∞",
    ]
