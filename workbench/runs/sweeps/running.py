"""Running a plan's cells, one after another. Those that an earlier attempt finished are skipped."""

import time
import traceback
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from workbench import paths
from workbench.attacks.settings import RejudgeSettings, Settings
from workbench.errors import InputError, explain
from workbench.events import Event, Finished, Notice, Progress, Status
from workbench.models.device import Hardware
from workbench.models.loading import NO_MODULES, Modules, check_fits
from workbench.runs.folder import Run, check_out
from workbench.runs.runner import run_events
from workbench.runs.sweeps.clock import Clock
from workbench.runs.sweeps.plan import Cell, Plan
from workbench.runs.sweeps.results import Sweep, SweepRecord
from workbench.runs.sweeps.rows import rows_of
from workbench.runs.wording import counted, duration, mishaps, stock_models


def sweep_events(
    plan: Plan,
    out: Path | None,
    estimate_only: bool = False,
    stop: Callable[[], bool] = lambda: False,
    previews: bool = False,
    modules: Modules = NO_MODULES,
) -> Generator[Event, None, None]:
    folder = out or paths.runs_folder() / f"sweep-{plan.name}"
    check_out(folder, "sweep")
    if plan.is_exclusive and (folder / "sweep.json").exists() and Sweep.open(folder).record.plan != plan.name:
        raise InputError(f"'{folder}' holds runs with other settings or pictures; choose another output folder.")
    left = [cell for cell in plan.cells if not _is_done(folder, cell)]
    victims = {cell.settings.model: cell.settings for cell in left if isinstance(cell.settings, RejudgeSettings)}
    for victim, judging in victims.items():
        check_fits(victim or "", Hardware.choose(judging.device, judging.precision))
    clock = Clock(stop)
    if left:
        costs = [0.0] * len(left) if plan.is_matrix else (yield from clock.estimate(left))
        if stop():
            return
        done = f" ({len(plan.cells) - len(left)} more are done)" * (len(left) < len(plan.cells))
        known = f"will take about {duration(sum(costs))}, or less where they stop early" if any(costs) else "to do"
        caveat = " Other models, which are not timed, add their loading and judging." * any(victims)
        if done or not plan.is_matrix:
            yield Notice(f"{counted(len(left), 'run')}{done} {known}.{caveat * (not plan.is_matrix)}")
    else:
        yield Notice("Every run of this sweep is done already.")
    if estimate_only:
        return

    failures: dict[str, str] = {}
    sweep = Sweep(
        folder, SweepRecord(plan=plan.name, title=plan.title, description=plan.study.description, plot=plan.study.plot)
    )
    sweep.save()
    try:
        for number, cell in enumerate(left):
            title = ", ".join(cell.labels.values()) or plan.title
            if stop():
                break
            if _is_done(folder, cell) or (cell.source and not _is_done(folder, cell.source)):
                continue
            began = time.monotonic()
            try:
                _follow_moved_files(cell.in_folder(folder))
                for event in run_events(cell.in_folder(folder), modules=modules, stop=stop, previews=previews):
                    if isinstance(event, Status | Progress):
                        spent = time.monotonic() - began
                        yield _of_the_whole(event, title, number, len(left), spent, clock.rest(costs[number:], spent))
            except Exception as error:
                if not isinstance(error, InputError):
                    traceback.print_exc()
                failures[title] = explain(error)
            clock.note(costs[number], time.monotonic() - began)
    finally:
        finished = [
            (cell, run)
            for cell in plan.cells
            if (run := _judged(folder, cell)) and (plan.is_matrix or _is_done(folder, cell))
        ]
        sweep.record.rows, sweep.record.failures = rows_of(finished, plan.study), failures
        sweep.record.models = list(dict.fromkeys(stock_models(run.manifest) for _, run in finished))
        sweep.record.notes = list(dict.fromkeys(note for _, run in finished for note in mishaps(run.manifest)))
        sweep.record.missing = sum(not _is_done(folder, cell) for cell in plan.cells)
        sweep.conclude()
    if failures and not finished:
        raise InputError(next(iter(failures.values())))
    yield Finished(folder)


def _of_the_whole(
    event: Status | Progress, title: str, number: int, count: int, spent: float, left: float | None
) -> Status | Progress:
    """A run's progress, as the sweep's."""
    place = f"{number + 1} of {count} ({title})"
    if isinstance(event, Status):
        rest = f" · about {duration(left)} left" if left else ""
        return Status(f"Run {place}: {event.message}{rest}", number / count if count > 1 else event.fraction)
    if not left and event.seconds_left is not None:  # The other runs may take as long as this one.
        left = event.seconds_left + (count - number - 1) * (spent + event.seconds_left)
    return replace(event, stage=f"run {place}", fraction=(number + event.fraction) / count, seconds_left=left or None)


def _follow_moved_files(settings: Settings) -> None:
    """A cell is named for its files' contents, so an unfinished run may go on although they have moved."""
    with suppress(InputError):
        run = Run.open(str(settings.out))
        run.manifest.settings |= {name: str(value) for name, value in settings if isinstance(value, Path)}
        run.save()


def _is_done(folder: Path, cell: Cell) -> bool:
    """A run that met its time limit is done too: going on would give it more time than the others."""
    run = _judged(folder, cell)
    return bool(run and (run.manifest.status == "finished" or run.manifest.timed_out))


def _judged(folder: Path, cell: Cell) -> Run | None:
    with suppress(InputError):
        run = Run.open(folder / "runs" / cell.name)
        return run if run.summary else None
    return None
