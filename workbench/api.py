"""The attacks as Python functions. They take the same settings as the command line."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.attacks.presets import resolve
from workbench.attacks.settings import ClassifierSettings, Settings, VlmSettings
from workbench.events import Event, Finished

if TYPE_CHECKING:
    from torch import nn

    from workbench.runs.folder import Run

Listener = Callable[[Event], object]


def vlm(
    images: str | Path | None = None,
    model: str | Path | None = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Attack a vision-language model, judge the saved files, and return the run."""
    return _complete(VlmSettings, images, model, settings, on_event)


def classifier(
    images: str | Path | None = None,
    model: "str | Path | nn.Module | None" = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Attack a classifier, judge the saved files, and return the run.

    `model` may be a module that maps pictures in [0, 1] to logits. It is copied, never changed.
    """
    if model is None or isinstance(model, str | Path):
        return _complete(ClassifierSettings, images, model, settings, on_event)
    return _complete(ClassifierSettings, images, type(model).__name__, settings, on_event, model)


def open_run(folder: str | Path) -> "Run":
    """Read a run folder."""
    from workbench.runs.folder import Run

    return Run.open(folder)


def _complete(
    kind: type[Settings],
    images: str | Path | None,
    model: str | Path | None,
    given: dict[str, Any],
    on_event: Listener | None,
    module: "nn.Module | None" = None,
) -> "Run":
    given |= {name: str(value) for name, value in (("images", images), ("model", model)) if value is not None}
    settings = resolve(kind, given)
    from workbench.runs.runner import run_events

    for event in run_events(settings, module=module):
        if on_event:
            on_event(event)
    assert isinstance(event, Finished)
    return open_run(event.folder)
