"""A run, as a plain generator of events. The terminal, the page and Python all just iterate it."""

import hashlib
import platform
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import torch

from workbench import paths
from workbench.attacks.settings import Settings
from workbench.errors import DiskFull, explain
from workbench.events import Event, Finished, Notice, Started, Status
from workbench.models.device import dtype_name
from workbench.models.loading import NO_MODULES, Modules
from workbench.models.yolo import ultralytics
from workbench.runs.audits import work as audits
from workbench.runs.concepts import work as concepts
from workbench.runs.folder import Run, check_out, held, new_folder, write_file
from workbench.runs.patches import work as patches
from workbench.runs.per_image import foreign, querying, vlm_work
from workbench.runs.per_image import work as per_image
from workbench.runs.records import Manifest
from workbench.runs.report import report_html
from workbench.runs.reproduce import command_line
from workbench.runs.videos import work as videos
from workbench.runs.work import Watch, Work
from workbench.version import __version__

_PREPARE: dict[str, Callable[[Any, Modules], Generator[Status | Notice, None, Work]]] = {
    "vlm": vlm_work.prepare_attack,
    "rejudge": vlm_work.prepare_judging,
    "classifier": per_image.prepare,
    "query": querying.prepare,
    "evaluate-images": foreign.prepare,
    "concept": concepts.prepare_work,
    "patch": patches.prepare_training,
    "evaluate": patches.prepare_testing,
    "video": videos.prepare,
    "audit": audits.prepare,
}


def run_events(
    settings: Settings,
    *,
    modules: Modules = NO_MODULES,
    stop: Callable[[], bool] = lambda: False,
    previews: bool = False,
    cuts: Mapping[str, float] | None = None,
) -> Generator[Event, None, None]:
    """Attack, judge and report. The last event is `Finished`, unless `stop` came before the attack."""
    began = time.monotonic()
    check_out(settings.out)
    with closing(_PREPARE[settings.kind](settings, modules)) as preparing:
        try:
            while not stop():
                yield next(preparing)
        except StopIteration as ready:
            work: Work = ready.value
    if stop() or getattr(settings, "estimate", False):
        return

    manifest = _manifest(settings, work, modules)
    with held(folder := settings.out or new_folder(manifest)):
        run = Run.start(folder, manifest, work.check_unchanged)
        run.manifest.timings["load"] = round(time.monotonic() - began, 3)
        yield from _phases(run, work, Watch(stop, previews, getattr(settings, "time_limit", None), cuts))
    yield Finished(folder)


def _phases(run: Run, work: Work, watch: Watch) -> Iterator[Event]:
    attacked = None
    try:
        yield Started(run.folder)
        with _timed(run, "attack"):
            attacked = yield from work.attack(run, watch)
        with _timed(run, "judge"):
            judged = yield from work.judge(run, watch)
    except DiskFull:
        raise  # The run is not at fault, and stays as a killed one does.
    except Exception as error:
        run.manifest.status, run.manifest.error = "failed", explain(error)
        with suppress(Exception):  # Judge what was saved, if the cause allows. The cause is what to report.
            run.save()
            if attacked is None:
                yield from work.judge(run, watch)
            _conclude(run, work)
        raise
    run.manifest.status = "finished" if attacked and judged else "stopped"
    run.manifest.timed_out = judged and not attacked and not watch.stop() and watch.cuts is None
    _conclude(run, work)


def _manifest(settings: Settings, work: Work, modules: Modules) -> Manifest:
    model, *others = work.models
    sources = {model.identity.library for model in work.models}
    libraries = {name: version(name) for name in ("torch", "torchvision", "transformers", "timm", "pillow")}
    if "ultralytics" in sources:
        libraries["ultralytics"] = ultralytics().__version__
    return Manifest(
        kind=settings.kind,
        created=datetime.now(UTC).replace(microsecond=0),
        settings=settings.model_dump(mode="json") | dict(work.stated),
        seed=settings.seed,
        command=None if modules else command_line(settings),
        inputs=hashlib.sha256(repr(work.inputs).encode()).hexdigest(),
        images=work.count,
        versions={"workbench": __version__, "python": platform.python_version(), **libraries},
        model=model.identity,
        other_models=[other.identity for other in others],
        device=str(model.hardware.device),
        precision=dtype_name(model.hardware.dtype),
        threads=torch.get_num_threads(),
    )


@contextmanager
def _timed(run: Run, phase: str) -> Iterator[None]:
    began, timings = time.monotonic(), run.manifest.timings
    try:
        yield
    finally:
        timings[phase] = round(timings.get(phase, 0) + time.monotonic() - began, 3)


def _conclude(run: Run, work: Work) -> None:
    """Write the files that sum up. `run.json` comes last, so its status vouches for the others."""
    run.manifest.notes = work.notes() + _bare_weights(run.manifest)
    work.conclude(run)
    write_file(run.folder / "report.html", report_html(run).encode())
    run.save()


def _bare_weights(manifest: Manifest) -> list[str]:
    """Nothing in a state dict says how to prepare a picture, so the reader is told what was taken."""
    given, folder = manifest.settings, str(paths.data_folder("models"))
    return [
        f"The state dict was read as {given['arch']}, at {given['input_size']} px with a crop of {given['crop']:g}, "
        f"mean {given['mean']} and std {given['std']}. So described, it is the model {model.source}."
        for model in manifest.models
        if given.get("arch") and model.source.startswith(folder)
    ]
