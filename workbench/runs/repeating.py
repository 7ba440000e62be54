"""A stored run once more, to the same bytes."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from workbench.attacks.settings import RerunSettings
from workbench.errors import InputError
from workbench.events import Event, Finished, Notice
from workbench.models.loading import Modules
from workbench.runs.folder import Run, write_file
from workbench.runs.recall import check_modules, settings_of
from workbench.runs.report import report_html
from workbench.runs.runner import run_events
from workbench.runs.work import TRAINING
from workbench.samples import file_sha256

_RESULTS = ("adversarial/*.png", "controls/*/*.png", "patch.png", "universal.safetensors", "videos/*.csv")


def rerun_events(asked: RerunSettings, modules: Modules, stop: Callable[[], bool], previews: bool) -> Iterator[Event]:
    if (asked.run / "sweep.json").exists():
        raise InputError(f"'{asked.run.name}' is a sweep; repeat one of the runs in it, or give the sweep a new --out.")
    if asked.out and asked.out.resolve() == asked.run.resolve():
        raise InputError("A repeat needs a folder of its own.")
    earlier = Run.open(asked.run)
    manifest, records = earlier.manifest, [(r.stem, r.attacked, r.steps, r.batch_size) for r in earlier.records()]
    check_modules(manifest, modules)
    really: dict[str, Any] = {"out": asked.out, "device": asked.device}
    if manifest.precision == "float32" and manifest.device == "cpu" and "precision" in manifest.settings:
        really["precision"] = "fp32"
    cuts: dict[str, float] | None = None
    if manifest.status != "finished":
        cuts = {stem: math.inf if attacked else steps for stem, attacked, steps, _ in records}
        if manifest.training:
            cuts[TRAINING] = (
                manifest.training.steps if manifest.training.ended not in ("success", "steps") else math.inf
            )
    if "time_limit" in manifest.settings:
        really["time_limit"] = None
    if records and manifest.kind in ("classifier", "concept", "audit"):
        really["batch_size"] = max(size for *_, size in records)
    threads = torch.get_num_threads()
    torch.set_num_threads(manifest.threads or threads)  # The order of a sum depends on it.
    try:
        for event in run_events(
            settings_of(manifest, **really), modules=modules, stop=stop, previews=previews, cuts=cuts
        ):
            if isinstance(event, Finished):
                yield Notice(_compare(earlier, Run.open(event.folder)))
            yield event
    finally:
        torch.set_num_threads(threads)


def _digests(folder: Path) -> dict[Path, str]:
    return {file.relative_to(folder): file_sha256(file) for pattern in _RESULTS for file in folder.glob(pattern)}


def _compare(earlier: Run, again: Run) -> str:
    was, now, first, second = _digests(earlier.folder), _digests(again.folder), earlier.manifest, again.manifest
    same, count = len(was.items() & now.items()), len(was.keys() | now.keys())
    sentence = f"This repeats {earlier.folder.name}: {same} of {count} result files have the same bytes."
    if same < count:
        sources = [{record.stem: record.sha256 for record in run.records()} for run in (earlier, again)]
        causes = {
            "the input files have changed": first.inputs != second.inputs or sources[0] != sources[1],
            "the weights differ": first.models != second.models,
            "the library versions differ": first.versions != second.versions,
            "the device or the precision differs": (first.device, first.precision) != (second.device, second.precision),
        }
        cause = " and ".join(cause for cause, holds in causes.items() if holds)
        sentence += f" Between the two, {cause}." if cause else " The first was resumed, or ran on other hardware."
    second.notes.append(sentence)
    write_file(again.folder / "report.html", report_html(again).encode())
    again.save()
    return sentence
