"""A settings model as a list of plain descriptions, from which flags and form fields are built."""

import typing
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, Literal

from workbench.attacks.settings.base import Options

# The model's description, MAP, and then where and how a job runs, are listed after those that say what it is.
_LAST = (
    "defence",
    "arch",
    "classes",
    "input_size",
    "crop",
    "mean",
    "std",
    "map",
    "map_cell",
    "map_interpolation",
    "map_first",
    "map_last",
    "time_limit",
    "share_time",
    "seed",
    "fit",
    "max_side",
    "device",
    "precision",
    "out",
)


@dataclass(frozen=True)
class SettingField:
    name: str
    type: type
    choices: tuple[str, ...]
    help: str
    default: Any

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def fields_of(settings: type[Options]) -> list[SettingField]:
    fields = [
        SettingField(name, *_plain(info.annotation), info.description or "", info.default)
        for name, info in settings.model_fields.items()
        if name not in settings.unused
    ]
    places = {settings.positional: -3, "images": -2} | {name: place for place, name in enumerate(_LAST)}
    return sorted(fields, key=lambda field: places.get(field.name, -1))


def _plain(annotation: Any) -> tuple[type, tuple[str, ...]]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return str, arguments
    if origin is Annotated or NoneType in arguments:
        return _plain(arguments[0])
    return annotation, ()
