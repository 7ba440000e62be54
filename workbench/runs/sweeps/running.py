"""Running a plan's cells, one after another or side by side. Those that an earlier attempt finished are skipped."""

import time
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from workbench import paths
from workbench.attacks.settings import RejudgeSettings, Settings, VlmSettings
from workbench.errors import DiskFull, InputError, explain
from workbench.events import Event, Finished, Notice, Progress, Status
from workbench.models.device import Hardware
from workbench.models.loading import NO_MODULES, Modules, check_fits
from workbench.runs.audits.report import doubts, gate
from workbench.runs.folder import Run, check_out, held
from workbench.runs.reproduce import command_line
from workbench.runs.runner import run_events
from workbench.runs.sweeps.clock import Clock
from workbench.runs.sweeps.cluster import Cluster
from workbench.runs.sweeps.crews import Cards, cards, side_by_side
from workbench.runs.sweeps.plan import Cell, Plan
from workbench.runs.sweeps.results import Sweep, SweepRecord
from workbench.runs.sweeps.rows import rows_of
from workbench.runs.wording import counted, duration, mishaps, stock_models


def sweep_events(
    plan: Plan,
    asked: Settings,
    stop: Callable[[], bool] = lambda: False,
    previews: bool = False,
    modules: Modules = NO_MODULES,
) -> Generator[Event, None, None]:
    folder, estimate_only = asked.out or paths.runs_folder() / f"sweep-{plan.name}", getattr(asked, "estimate", False)
    scheduler = getattr(asked, "scheduler", None)
    check_out(folder, "sweep")
    if plan.is_exclusive and (folder / "sweep.json").exists() and Sweep.open(folder).record.plan != plan.name:
        raise InputError(f"'{folder}' holds runs with other settings or pictures; choose another output folder.")
    left = [cell for cell in plan.cells if not _is_done(folder, cell)]
    victims = {
        cell.settings.model: cell.settings
        for cell in left
        if isinstance(cell.settings, RejudgeSettings) and not scheduler
    }
    for victim, own in victims.items():
        check_fits(victim or "", Hardware.choose(own.device, own.precision))
    # A model that fits no single card spreads over them all, so such a sweep stays in this process.
    spread = len(cards()) > 1 and len(left) > 1 and asked.device == "auto" and not modules and _fit_a_card(left)
    clock, costs = Clock(stop), [0.0] * len(left)
    if left:
        costs = (
            costs
            if plan.is_matrix or ((scheduler or spread) and not estimate_only)
            else (yield from clock.estimate(left))
        )
        if stop():
            return
        done = f" ({len(plan.cells) - len(left)} more are done)" * (len(left) < len(plan.cells))
        known = f"will take about {duration(sum(costs))}, or less where they stop early" if any(costs) else "to do"
        caveat = " Other models, which are not timed, add their loading and judging." * any(victims) * any(costs)
        if done or not plan.is_matrix:
            yield Notice(f"{counted(len(left), 'run')}{done} {known}.{caveat * (not plan.is_matrix)}")
    else:
        yield Notice("Every run of this sweep is done already.")
    if estimate_only:
        return

    record = SweepRecord(plan=plan.name, title=plan.title, description=plan.study.description, plot=plan.study.plot)
    if not isinstance(asked, VlmSettings):  # Which is the plan of a file of targets, and does not name that.
        record.kind, record.settings = asked.kind, asked.model_dump(mode="json")
        record.command = None if modules else command_line(asked)
    crew = Cluster(scheduler) if scheduler and left else Cards(cards()) if spread else None
    sweep, record.running = Sweep(folder, record), True
    with held(folder), closing(crew) if crew else nullcontext():
        sweep.save()
        try:
            if crew:
                for judging in (False, True):
                    ready = [cell for cell in left if bool(cell.source) == judging and _is_ready(folder, cell)]
                    runs = {cell.name: (cell.title or plan.title, _follow_moved_files(cell, folder)) for cell in ready}
                    yield from side_by_side(crew, [*runs.values()] * (not stop()), stop, record.failures)
            else:
                run = partial(run_events, modules=modules, stop=stop, previews=previews)
                yield from _in_turn(left, sweep, run, clock, costs)
        finally:
            _conclude(plan, sweep)
    if record.failures and not record.rows:
        raise InputError(next(iter(record.failures.values())))
    yield Finished(folder)


def _in_turn(
    cells: list[Cell], sweep: Sweep, run: Callable[[Settings], Iterator[Event]], clock: Clock, costs: list[float]
) -> Iterator[Event]:
    for number, cell in enumerate(cells):
        if clock.stop():
            break
        if not _is_ready(sweep.folder, cell):
            continue
        title, began = cell.title or sweep.record.title, time.monotonic()
        try:
            for event in run(_follow_moved_files(cell, sweep.folder)):
                if isinstance(event, Status | Progress):
                    spent = time.monotonic() - began
                    yield _of_the_whole(event, title, number, len(cells), spent, clock.rest(costs[number:], spent))
        except DiskFull:
            raise
        except Exception as error:
            if not isinstance(error, InputError):
                traceback.print_exc()
            sweep.record.failures[title] = explain(error)
        clock.note(costs[number], time.monotonic() - began)


def _conclude(plan: Plan, sweep: Sweep) -> None:
    folder, record = sweep.folder, sweep.record
    finished = [
        (cell, run)
        for cell in plan.cells
        if (run := _judged(folder, cell)) and (plan.is_matrix or _is_done(folder, cell))
    ]
    record.rows, record.running = rows_of(finished, plan.study), False
    record.models = list(dict.fromkeys(stock_models(run.manifest) for _, run in finished))
    record.notes = list(dict.fromkeys(note for _, run in finished for note in mishaps(run.manifest)))
    record.doubts = [f"{cell.title or plan.title}: {doubt}" for cell, run in finished for doubt in _doubts(run)]
    gates = [(cell, verdict) for cell, run in finished if (verdict := gate(run))]
    record.notes[:0] = [f"{cell.title or plan.title}: {why}" for cell, (_, why) in gates]
    gated = sum(getattr(cell.settings, "fail_under", None) is not None for cell in plan.cells)
    record.failed_gates = gated - sum(passed for _, (passed, _) in gates)
    record.missing = sum(not _is_done(folder, cell) for cell in plan.cells)
    record.versions = finished[0][1].manifest.versions if finished else {}
    sweep.conclude()


def _doubts(run: Run) -> list[str]:
    """Those of an audit, also where a run only judged its images again."""
    with suppress(InputError, KeyError):
        return doubts(Run.open(run.manifest.settings["adversarial"]))
    return doubts(run)


def _fit_a_card(cells: list[Cell]) -> bool:
    try:
        for model in {cell.settings.model or "" for cell in cells}:
            check_fits(model, Hardware.choose(cards()[0]))
    except InputError:
        return False
    return True


def _is_ready(folder: Path, cell: Cell) -> bool:
    return not _is_done(folder, cell) and (not cell.source or _is_done(folder, cell.source))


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


def _follow_moved_files(cell: Cell, folder: Path) -> Settings:
    """A cell is named for its files' contents, so an unfinished run may go on although they have moved."""
    settings = cell.in_folder(folder)
    with suppress(InputError):
        run = Run.open(str(settings.out))
        run.manifest.settings |= {name: str(value) for name, value in settings if isinstance(value, Path)}
        run.save()
    return settings


def _is_done(folder: Path, cell: Cell) -> bool:
    """A run that met its time limit is done too: going on would give it more time than the others."""
    run = _judged(folder, cell)
    return bool(run and (run.manifest.status == "finished" or run.manifest.timed_out))


def _judged(folder: Path, cell: Cell) -> Run | None:
    with suppress(InputError):
        run = Run.open(folder / "runs" / cell.name)
        return run if run.summary else None
    return None
