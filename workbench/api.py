"""The attacks as Python functions. They take the same settings as the command line."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.attacks.presets import checked, resolve
from workbench.attacks.settings import (
    ClassifierSettings,
    EvaluateSettings,
    PatchSettings,
    SceneSettings,
    Settings,
    SheetSettings,
    VideoSettings,
    VlmSettings,
)
from workbench.errors import InputError
from workbench.events import Event, Finished

if TYPE_CHECKING:
    from torch import nn

    from workbench.runs.folder import Run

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
    from workbench.runs.runner import run_events

    for event in run_events(settings, modules=modules):
        if on_event:
            on_event(event)
    assert isinstance(event, Finished)
    return open_run(event.folder)
