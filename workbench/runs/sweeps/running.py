"""Running a plan's cells, one after another. Those that an earlier attempt finished are skipped."""

import time
import traceback
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path

from workbench import paths
from workbench.attacks.settings import RejudgeSettings, Settings
from workbench.errors import InputError, explain
from workbench.events import Event, Finished, Notice, Progress, Status
from workbench.models.device import Hardware
from workbench.models.loading import check_fits
from workbench.runs.folder import Run, check_out
from workbench.runs.runner import run_events
from workbench.runs.sweeps.clock import Clock
from workbench.runs.sweeps.plan import Cell, Plan
from workbench.runs.sweeps.results import Sweep, SweepRecord
from workbench.runs.sweeps.rows import rows_of
from workbench.runs.wording import counted, duration, stock_models


def sweep_events(
    plan: Plan, out: Path | None, estimate_only: bool = False, stop: Callable[[], bool] = lambda: False
) -> Generator[Event, None, None]:
    folder = out or paths.runs_folder() / f"sweep-{plan.name}"
    check_out(folder, "sweep")
    left = [cell for cell in plan.cells if not _is_done(folder, cell)]
    victims = {cell.settings.model: cell.settings for cell in left if isinstance(cell.settings, RejudgeSettings)}
    for victim, judging in victims.items():
        check_fits(victim or "", Hardware.choose(judging.device, judging.precision))
    clock = Clock(stop)
    if left:
        costs = yield from clock.estimate(left)
        if stop():
            return
        done = f" ({len(plan.cells) - len(left)} more are done)" * (len(left) < len(plan.cells))
        known = f"will take about {duration(sum(costs))}, or less where they stop early" if any(costs) else "to do"
        caveat = " Other models, which are not timed, add their loading and judging." * any(victims)
        yield Notice(f"{counted(len(left), 'run')}{done} {known}.{caveat}")
    else:
        yield Notice("Every run of this sweep is done already.")
    if estimate_only:
        return

    failures: dict[str, str] = {}
    sweep = Sweep(folder, SweepRecord(title=plan.title, description=plan.study.description, plot=plan.study.plot))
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
                for event in run_events(cell.in_folder(folder), stop=stop):
                    if isinstance(event, Status | Progress):
                        doing = event.message if isinstance(event, Status) else f"step {event.step} of {event.steps}"
                        rest = clock.rest(costs[number:], time.monotonic() - began)
                        share = (number + (event.fraction or 0) * isinstance(event, Progress)) / len(left)
                        yield Status(f"Run {number + 1} of {len(left)} ({title}): {doing}{rest}", share)
            except Exception as error:
                if not isinstance(error, InputError):
                    traceback.print_exc()
                failures[title] = explain(error)
            clock.note(costs[number], time.monotonic() - began)
    finally:
        finished = [(cell, Run.open(folder / "runs" / cell.name)) for cell in plan.cells if _is_done(folder, cell)]
        sweep.record.rows, sweep.record.failures = rows_of(finished, plan.study), failures
        sweep.record.models = list(dict.fromkeys(stock_models(run.manifest) for _, run in finished))
        sweep.record.missing = len(plan.cells) - len(finished)
        sweep.conclude()
    if failures and not finished:
        raise InputError(next(iter(failures.values())))
    yield Finished(folder)


def _follow_moved_files(settings: Settings) -> None:
    """A cell is named for its files' contents, so an unfinished run may go on although they have moved."""
    with suppress(InputError):
        run = Run.open(str(settings.out))
        run.manifest.settings |= {name: str(value) for name, value in settings if isinstance(value, Path)}
        run.save()


def _is_done(folder: Path, cell: Cell) -> bool:
    """A run that met its time limit is done too: going on would give it more time than the others."""
    with suppress(InputError):
        run = Run.open(folder / "runs" / cell.name)
        return bool(run.summary) and (run.manifest.status == "finished" or run.manifest.timed_out)
    return False
