"""The attacks as Python functions. They take the same settings as the command line."""

import warnings
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.attacks.presets import checked, resolve
from workbench.attacks.routes import routed
from workbench.attacks.settings import (
    ApplySettings,
    AuditSettings,
    ClassifierSettings,
    ConceptSettings,
    DefendSettings,
    EvaluateSettings,
    PatchSettings,
    QuerySettings,
    RejudgeSettings,
    RerunSettings,
    Settings,
    SheetSettings,
    SweepSettings,
    TransferSettings,
    VideoSettings,
    VlmSettings,
)
from workbench.collecting import uncollected
from workbench.errors import InputError
from workbench.events import Event, Finished

if TYPE_CHECKING:
    from PIL import Image
    from torch import nn

    from workbench.runs.folder import Run
    from workbench.runs.sweeps.results import Sweep

    Model = str | Path | nn.Module
    Models = Model | Sequence["Models"]

Listener = Callable[[Event], object]
_MODELS = ("model", "surrogate", "surrogates", "victims")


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
    model: "Models | None" = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Attack a classifier, or a list of them as an ensemble, judge the saved files, and return the run.

    A model, also among the `victims`, may be a module that maps pictures in [0, 1] to logits. It is copied,
    never changed.
    """
    return _complete(ClassifierSettings, {"images": images}, model, settings, on_event)


def query(
    images: str | Path | None = None,
    model: "Model | Callable[[Image.Image], int | str] | None" = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Attack a victim that tells only its top class: a model, or any function from a Pillow image to a label."""
    return _complete(QuerySettings, {"images": images}, model, settings, on_event)


def transfer(
    images: str | Path | None = None,
    surrogates: "Models | None" = None,
    victims: "Models | None" = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Sweep":
    """Attack each surrogate, judge on each victim, and return the rows. A list within `surrogates` is an ensemble."""
    from workbench.runs.sweeps.results import Sweep

    models = {"surrogates": surrogates, "victims": victims}
    return Sweep.open(_finished(TransferSettings, {"images": images}, settings | models, on_event))


def concept(
    images: str | Path | None = None, model: "Model | None" = None, *, on_event: Listener | None = None, **settings: Any
) -> "Run":
    """Add or suppress a `concept` beside BIM, run the controls, and return the run."""
    return _complete(ConceptSettings, {"images": images}, model, settings, on_event)


def patch(
    images: str | Path | None = None,
    model: "Models | None" = None,
    *,
    on_event: Listener | None = None,
    **settings: Any,
) -> "Run":
    """Train a patch on a folder of backgrounds, judge it on other pictures, and return the run.

    `model` may be a list of names and modules, which then share the patch.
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
    """Test a patch on a folder of pictures, or judge a folder of adversarial images against the clean `images`."""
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

    return Sweep.open(_finished(SweepSettings, {"study": study}, settings, on_event))


def audit(
    images: str | Path | None = None, model: "Model | None" = None, *, on_event: Listener | None = None, **settings: Any
) -> "Run":
    """Measure a classifier's robust accuracy, or the success on a VLM, by budget. See `run.summary.audit`."""
    return _complete(AuditSettings, {"images": images}, model, settings, on_event)


def defend(
    run: str | Path, model: "Models | None" = None, *, on_event: Listener | None = None, **settings: Any
) -> "Sweep":
    """Judge a run behind `defences`, and attack through them. `model` is needed only if the run's was an object."""
    from workbench.runs.sweeps.results import Sweep

    return Sweep.open(_finished(DefendSettings, {"run": run}, settings | {"model": model}, on_event))


def rerun(run: str | Path, model: Any = None, *, on_event: Listener | None = None, **settings: Any) -> "Run":
    """Repeat a run. `model` is needed only if the run's was an object."""
    return _complete(RerunSettings, {"run": run}, model, settings, on_event)


def open_run(folder: str | Path) -> "Run":
    """Read a run folder."""
    from workbench.runs.folder import Run

    return Run.open(folder)


def _complete(
    kind: type[Settings],
    inputs: dict[str, str | Path | None],
    model: Any,
    given: dict[str, Any],
    on_event: Listener | None,
) -> "Run":
    return open_run(_finished(kind, inputs, given | {"model": model}, on_event))


def _named(given: Any, objects: dict[str, Any], separator: str = ",") -> str:
    """Models as text. Each of the user's own objects gets a name, under which it joins `objects`."""
    if isinstance(given, list | tuple):
        return separator.join(_named(one, objects, "+") for one in given)
    if isinstance(given, str | Path):
        return str(given)
    stem = getattr(given, "__name__", type(given).__name__)
    names = (stem if number == 1 else f"{stem} {number}" for number in count(1))
    name = next(name for name in names if objects.get(name, given) is given)
    objects[name] = given
    return name


def _finished(
    kind: type[Settings], inputs: dict[str, str | Path | None], given: dict[str, Any], on_event: Listener | None
) -> Path:
    with uncollected():
        from workbench.runs.tasks import events_of

    objects: dict[str, Any] = {}
    values = {name: value for name, value in given.items() if name not in _MODELS}
    values |= {name: _named(given[name], objects) for name in _MODELS if given.get(name) is not None}
    values |= {name: str(value) for name, value in inputs.items() if value is not None}
    if objects and kind in (DefendSettings, RerunSettings):  # The run has their names.
        del values["model"]
    if objects and kind in (VlmSettings, RejudgeSettings, SweepSettings):
        raise InputError("This takes models by name or folder, not as Python objects.")
    for event in events_of(resolve(*routed(kind, values)), modules=objects):
        if on_event:
            on_event(event)
    if not isinstance(event, Finished):
        raise InputError("An estimate leaves no result; watch for it with on_event, or use the command.")
    return event.folder
