"""Models by name, loaded on first use and kept within a memory budget."""

import gc
import os
from collections import OrderedDict
from collections.abc import Callable, Generator, Hashable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

import torch
from PIL import Image

from workbench import paths
from workbench.collecting import uncollected
from workbench.defences import Defence
from workbench.errors import InputError, first_line, out_of_memory
from workbench.events import Status
from workbench.models import catalogue, classifier_sources, yolo
from workbench.models.catalogue import names_in
from workbench.models.checkpoints import Checkpoint, locate
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.families import FAMILIES
from workbench.models.memory import Placement, count_parameters
from workbench.models.scorer import Scorer
from workbench.models.state_dicts import Described, as_folder
from workbench.models.vlm import Vlm

T = TypeVar("T")
Model = TypeVar("Model", Classifier, Vlm, Scorer)

Modules = Mapping[str, Any]
"""The user's own Python objects, under the names that stand for them in the settings."""
NO_MODULES: Modules = MappingProxyType({})

_cache: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()


def load_classifier(name: str, hardware: Hardware) -> Generator[Status, None, Classifier]:
    if name.lower() in catalogue.VLMS:
        raise InputError(f"'{name}' is a vision-language model, not a classifier.")
    if yolo.is_yolo(name):
        return _load(yolo.locate_yolo(name), yolo.from_yolo, hardware)
    return _load(locate(name, catalogue.CLASSIFIERS), classifier_sources.from_checkpoint, hardware)


def load_classifiers(
    names: str, hardware: Hardware, modules: Modules, example: Image.Image | int, described: Described
) -> Generator[Status, None, dict[str, Classifier]]:
    """Load the models that are listed with commas between. `example` is what `from_module` takes."""
    models, defence = {}, Defence.parse(described.defence) if described.defence else None
    for name in names_in(names):
        file = paths.place(name) if described.arch else None
        if name in modules:
            model = classifier_sources.from_module(modules[name], hardware, example)
        else:
            model = yield from load_classifier(
                str(as_folder(file, described)) if file and file.is_file() else name, hardware
            )
        renamed = not described.arch and name == names_in(described.model or names)[0]
        models[name] = model.variant(defence, described.class_names if renamed else ())
    return models


def is_vlm(name: str) -> Generator[Status, None, bool]:
    if name.lower() in catalogue.VLMS or yolo.is_yolo(name):
        return name.lower() in catalogue.VLMS
    return (yield from locate(name, catalogue.CLASSIFIERS)).config.get("model_type") in FAMILIES


def load_vlm(name: str, hardware: Hardware) -> Generator[Status, None, Vlm]:
    if name.lower() in catalogue.CLASSIFIERS or yolo.is_yolo(name):
        raise InputError(f"'{name}' is a classifier, not a vision-language model.")
    return _load(locate(name, catalogue.VLMS, lambda count: Placement.plan(name, count, hardware)), _vlm, hardware)


def wait_for(loading: Generator[Status, None, T]) -> T:
    """Load with no one watching the progress."""
    try:
        while True:
            next(loading)
    except StopIteration as loaded:
        result: T = loaded.value
        return result


def _vlm(checkpoint: Checkpoint, hardware: Hardware) -> Vlm:
    family = FAMILIES.get(checkpoint.config.get("model_type", ""))
    if not family:
        raise InputError(
            f"'{checkpoint.source}' is not a supported vision-language model; the types are {', '.join(FAMILIES)}."
        )
    placement = Placement.plan(checkpoint.source, count_parameters(checkpoint), hardware)
    return family(checkpoint, placement)


def check_fits(name: str, hardware: Hardware) -> None:
    """Refuse a catalogue's model that is too large, without touching the network."""
    if entry := catalogue.VLMS.get(name.lower()):
        Placement.plan(name, entry.parameters, hardware)


def load_scorer(name: str, hardware: Hardware) -> Generator[Status, None, Scorer]:
    return _load(locate(name, catalogue.SCORERS), Scorer, hardware, make_room=False)


def unload_all() -> None:
    _evict_down_to(-1)


def _load(
    locating: Generator[Status, None, Checkpoint],
    build: Callable[[Checkpoint, Hardware], Model],
    hardware: Hardware,
    make_room: bool = True,
) -> Generator[Status, None, Model]:
    checkpoint = yield from locating
    files: list[os.stat_result] = [file.stat() for file in checkpoint.weight_files()]
    # A folder that is saved over, as during fine-tuning, is another model.
    key = (build, repr(checkpoint), hardware, *(file.st_mtime_ns for file in files))
    if key not in _cache:
        yield Status(f"Loading {checkpoint.source}")
        # Either half-precision weights are widened, or a tuned copy stands beside the stock one.
        size = 2 * sum(file.st_size for file in files)
        if make_room:  # A scorer serves beside the model under attack, which must stay.
            _evict_down_to(_budget(hardware) - size)
        try:
            with uncollected():
                _cache[key] = build(checkpoint, hardware), size
        except Exception as error:
            if isinstance(error, InputError) or out_of_memory(error):
                raise
            hint = " If it holds a state dict, name its architecture with --arch." * checkpoint.folder.is_file()
            raise InputError(f"'{checkpoint.source}' cannot be loaded ({first_line(error)}).{hint}") from error
    _cache.move_to_end(key)
    model: Model = _cache[key][0]
    return model


def _budget(hardware: Hardware) -> float:
    gigabytes = os.environ.get("WORKBENCH_CACHE_GB")
    try:
        return float(gigabytes) * 2**30 if gigabytes else hardware.memory / 3
    except ValueError:
        raise InputError(f"WORKBENCH_CACHE_GB must be a number, not '{gigabytes}'.") from None


def _evict_down_to(size: float) -> None:
    while _cache and sum(held for _, held in _cache.values()) > size:
        _cache.popitem(last=False)
        gc.collect()
        torch.cuda.empty_cache()
