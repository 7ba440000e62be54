"""The attacks as Python functions. They take the same settings as the command line."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.attacks.presets import checked, resolve
from workbench.attacks.settings import (
    ApplySettings,
    ClassifierSettings,
    EvaluateSettings,
    PatchSettings,
    RejudgeSettings,
    SceneSettings,
    Settings,
    SheetSettings,
    SweepSettings,
    VideoSettings,
    VlmSettings,
)
from workbench.errors import InputError
from workbench.events import Event, Finished

if TYPE_CHECKING:
    from torch import nn

    from workbench.runs.folder import Run
    from workbench.runs.sweeps.results import Sweep

    Model = str | Path | nn.Module
    Models = Model | list[Model] | tuple[Model, ...]

Listener = Callable[[Event], object]


def vlm(
    images: str | Path | None = None,
    model: str | Path | None = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Attack a vision-language model, judge the saved files, and return the run."""
    return _complete(VlmSettings, {"images": images}, model, settings, on_event)


def classifier(
    images: str | Path | None = None,
    model: "Model | None" = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Attack a classifier, judge the saved files, and return the run.

    `model` may be a module that maps pictures in [0, 1] to logits. It is copied, never changed.
    """
    return _complete(ClassifierSettings, {"images": images}, model, settings, on_event)


def patch(
    images: str | Path | None = None,
    model: "Models | None" = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Train a patch on a folder of backgrounds, judge it on other pictures, and return the run.

    `model` may be a list of names, or of modules, which then share the patch.
    """
    return _complete(PatchSettings, {"images": images}, model, settings, on_event)


def evaluate(
    patch: str | Path,
    images: str | Path | None = None,
    model: "Models | None" = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Test a patch on a folder of pictures, and return the run."""
    return _complete(EvaluateSettings, {"patch": patch, "images": images}, model, settings, on_event)


def video(
    videos: str | Path, model: "Model | None" = None, *, on_event: Listener | None = None, **settings: Any
) -> "Run":
    """Classify each frame of a video, or of a folder of them, and return the run."""
    return _complete(VideoSettings, {"videos": videos}, model, settings, on_event)


def print_sheet(patch: str | Path, **settings: Any) -> Path:
    """Write a PDF that has the patch at the given `sizes` in centimetres, and return its path."""
    from workbench.runs.patches.sheet import write_sheet

    return write_sheet(checked(SheetSettings, {"patch": patch, **settings}))


def rejudge(
    run: str | Path, model: str | Path | None = None, *, on_event: Listener | None = None, **settings: Any
) -> "Run":
    """Judge a VLM run's images on another model or in another way, or its universal perturbation on new `images`."""
    return _complete(RejudgeSettings, {"run": run}, model, settings, on_event)


def apply(perturbation: str | Path, images: str | Path, out: str | Path) -> list[Path]:
    """Add a universal perturbation to pictures, and return the files. An unreadable picture gives a warning."""
    from workbench.runs.applying import apply_universal

    given = {"perturbation": perturbation, "images": images, "out": out}
    written, unreadable = apply_universal(checked(ApplySettings, given))
    for reason in unreadable:
        warnings.warn(reason, stacklevel=2)
    return written


def sweep(study: str | Path, *, on_event: Listener | None = None, **settings: Any) -> "Sweep":
    """Run a sweep file or a bundled study, and return its rows."""
    from workbench.runs.sweeps.results import Sweep

    return Sweep.open(_finished(resolve(SweepSettings, {"study": study, **settings}), [], on_event))


def open_run(folder: str | Path) -> "Run":
    """Read a run folder."""
    from workbench.runs.folder import Run

    return Run.open(folder)


def _complete(
    kind: type[Settings],
    inputs: dict[str, str | Path | None],
    model: "Models | None",
    given: dict[str, Any],
    on_event: Listener | None,
) -> "Run":
    models = list(model) if isinstance(model, list | tuple) else [] if model is None else [model]
    modules: list[Any] = [one for one in models if not isinstance(one, str | Path)]
    if (modules and len(modules) < len(models)) or (len(models) > 1 and not issubclass(kind, SceneSettings)):
        raise InputError("Only a patch takes several models, and they must be all names or all modules.")
    if models:
        given["model"] = ",".join(type(one).__name__ if modules else str(one) for one in models)
    settings = resolve(kind, given | {name: str(value) for name, value in inputs.items() if value is not None})
    return open_run(_finished(settings, modules, on_event))


def _finished(settings: Settings, modules: list[Any], on_event: Listener | None) -> Path:
    from workbench.runs.tasks import events_of

    for event in events_of(settings, modules=modules):
        if on_event:
            on_event(event)
    if not isinstance(event, Finished):
        raise InputError("An estimate leaves no result; watch for it with on_event, or use the command.")
    return event.folder
