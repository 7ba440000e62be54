"""A run, as a plain generator of events. The terminal, the page and Python all just iterate it."""

import hashlib
import platform
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version

from torch import nn

from workbench.attacks import classifier, vlm
from workbench.attacks.base import Method
from workbench.attacks.settings import ClassifierSettings, Settings, VlmSettings
from workbench.errors import explain
from workbench.events import Event, Finished, Status
from workbench.models.device import dtype_name
from workbench.runs.attacking import AttackPhase
from workbench.runs.folder import Run, check_out, write_file
from workbench.runs.judging import judge, summarise
from workbench.runs.records import Manifest
from workbench.runs.report import report_html
from workbench.runs.reproduce import command_line
from workbench.runs.table import results_csv
from workbench.samples import find_samples, first_picture
from workbench.version import __version__


def run_events(
    settings: Settings,
    *,
    module: nn.Module | None = None,
    stop: Callable[[], bool] = lambda: False,
    previews: bool = False,
) -> Generator[Event, None, None]:
    """Attack, judge and report. The last event is `Finished`, unless `stop` came before the attack."""
    began = time.monotonic()
    check_out(settings.out)
    first_picture(find_samples(settings.images), max_side=8)  # Nothing to read needs no model to be refused.
    with closing(_prepare(settings, module)) as preparing:
        try:
            while not stop():
                yield next(preparing)
        except StopIteration as ready:
            method: Method = ready.value
    if stop():
        return

    run = Run.start(settings.out, _manifest(settings, method), method.samples)
    run.manifest.timings["load"] = round(time.monotonic() - began, 3)
    try:
        yield Status("Starting the attack")
        with _timed(run, "attack"):
            complete = yield from AttackPhase(run, method, settings, stop, previews).events()
        with _timed(run, "judge"):
            yield from judge(run, method)
    except Exception as error:
        run.manifest.status, run.manifest.error = "failed", explain(error)
        with suppress(Exception):  # Judge what was saved, if the cause allows. The cause is what to report.
            run.save()
            yield from judge(run, method)
            _conclude(run)
        raise
    run.manifest.status = "finished" if complete else "stopped"
    _conclude(run)
    yield Finished(run.folder)


def _prepare(settings: Settings, module: nn.Module | None) -> Generator[Status, None, Method]:
    if isinstance(settings, VlmSettings):
        return vlm.prepare(settings)
    assert isinstance(settings, ClassifierSettings)
    return classifier.prepare(settings, module)


def _manifest(settings: Settings, method: Method) -> Manifest:
    model = method.model
    libraries = ("torch", "torchvision", "transformers", "timm", "pillow")
    return Manifest(
        kind=settings.kind,
        created=datetime.now(UTC).replace(microsecond=0),
        settings=settings.model_dump(mode="json"),
        seed=settings.seed,
        command=None if model.identity.library == "module" else command_line(settings),
        inputs=hashlib.sha256(repr(method.inputs).encode()).hexdigest(),
        images=len(method.samples),
        versions={"workbench": __version__, "python": platform.python_version(), **{n: version(n) for n in libraries}},
        model=model.identity,
        device=str(model.hardware.device),
        precision=dtype_name(model.hardware.dtype),
    )


@contextmanager
def _timed(run: Run, phase: str) -> Iterator[None]:
    began, timings = time.monotonic(), run.manifest.timings
    try:
        yield
    finally:
        timings[phase] = round(timings.get(phase, 0) + time.monotonic() - began, 3)


def _conclude(run: Run) -> None:
    """Write the files that sum up. `run.json` comes last, so its status vouches for the others."""
    records = list(run.records())
    run.manifest.summary = summarise([record.verdict for record in records if record.verdict])
    write_file(run.folder / "results.csv", results_csv(records).encode())
    write_file(run.folder / "report.html", report_html(run, records).encode())
    run.save()
