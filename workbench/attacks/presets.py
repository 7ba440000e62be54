"""Named recipes, and the step from a preset and its overrides to checked settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from workbench import paths
from workbench.attacks.fields import fields_of
from workbench.attacks.settings import BudgetSettings, Settings
from workbench.attacks.settings.base import Options
from workbench.errors import InputError, did_you_mean, first_line
from workbench.tables import read_text

S = TypeVar("S", bound=Settings)
M = TypeVar("M", bound=Options)

_MAY_BE_EMPTY = ("others", "surrogates")
"""Lists that are not empty by default."""
# Setting one of a pair withdraws a preset's value for the other.
_ALTERNATIVES = (("target", "untargeted"), ("target", "targeted"), ("step_size", "relative_step"))


@dataclass(frozen=True)
class Preset:
    name: str
    description: str
    values: dict[str, Any]


def _named_presets(settings: type[Settings], own: bool = True) -> dict[str, Path]:
    """The user's saved ones never take a bundled one's place."""
    folders = [paths.data_folder("presets")] * own + [paths.PRESETS]
    return {path.stem: path for folder in folders for path in (folder / settings.presets_folder()).glob("*.yaml")}


def preset_names(settings: type[Settings], own: bool = True) -> list[str]:
    """The bundled presets and those that the user saved, the default first."""
    default = settings.model_fields["preset"].default
    return sorted(_named_presets(settings, own), key=lambda name: (name != default, name))


def read_preset(settings: type[Settings], name: str) -> Preset:
    if not name:
        return Preset("", "", {})
    if path := _named_presets(settings).get(name.lower()):
        name = name.lower()
    else:
        path = Path(name).expanduser().absolute()
        if not path.is_file():
            raise InputError(f"'{name}' is neither a file nor one of the presets {', '.join(preset_names(settings))}.")
        name = str(path)
    values = with_paths(settings, read_yaml(path), path)
    values.pop("source", None)
    description = str(values.pop("description", ""))
    if base := str(values.pop("extends", "")).lower():
        if base not in (known := preset_names(settings, own=False)):
            raise InputError(f"'{path.name}' extends '{base}', which is not one of the presets {', '.join(known)}.")
        values = _laid_over(read_preset(settings, base).values, values)
    return Preset(name, description, values)


def preset_text(settings: Settings, description: str) -> str:
    """A preset that gives these settings on other pictures. It stands alone, and names no file."""
    fields = type(settings).model_fields
    values = {
        name: value
        for name, value in settings
        if name not in ("preset", "device", "estimate", settings.positional, *settings.unused)
        and not isinstance(value, Path)
        and value not in (None, fields[name].default)
    }
    return yaml.safe_dump({"description": description} | values, sort_keys=False, allow_unicode=True)


def own_preset_file(settings: type[Settings], name: str) -> Path:
    """Where to save a new preset."""
    name = "-".join(name.lower().split())
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise InputError("A preset's name takes up to 40 letters, digits and hyphens.")
    if name in preset_names(settings):
        raise InputError(f"There is a preset '{name}' already; choose another name.")
    return paths.data_folder("presets") / settings.presets_folder() / f"{name}.yaml"


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        # Every value stays text, for the settings to read: YAML itself would make "target: no" false.
        written = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or first_line(error)
        where = f", line {mark.line + 1}," if mark else ""
        raise InputError(f"'{path.name}'{where} is not valid YAML ({problem}).") from error
    if not isinstance(written, dict):
        raise InputError(f"'{path.name}' must hold settings, one 'name: value' a line.")
    return plain_keys(written)


def plain_keys(written: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).lower().replace("-", "_"): value for key, value in written.items()}


def with_paths(settings: type[Options], values: Mapping[str, Any], file: Path) -> dict[str, Any]:
    """Drop the settings that a file leaves empty, and find its paths from where it lies."""
    kept = dict(values)
    for field in fields_of(settings):
        value = kept.get(field.name)
        if value in ("", "null", "~") and field.name in _MAY_BE_EMPTY:
            kept[field.name] = ""
        elif value in ("", "null", "~"):
            del kept[field.name]
        elif field.type is Path and isinstance(value, str):
            kept[field.name] = file.parent / Path(value).expanduser()
        elif field.name == "classes" and isinstance(value, str):
            kept[field.name] = paths.place(value, file.parent) or value
    return kept


def resolve(settings: type[S], given: Mapping[str, Any]) -> S:
    """Lay the given values over their preset, and check the result."""
    preset = read_preset(settings, str(given.get("preset") or settings.model_fields["preset"].default))
    return checked(settings, _laid_over(preset.values, given) | {"preset": preset.name})


def _laid_over(under: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    inherited = dict(under)
    for pair in _ALTERNATIVES:
        for chosen, other in (pair, pair[::-1]):
            if given.get(chosen) is not None and given[chosen] is not False:
                inherited.pop(other, None)
    return inherited | dict(given)


def checked(settings: type[M], given: Mapping[str, Any]) -> M:
    values = dict(given)
    if idle := next((name for name in settings.unused if name != "preset" and name in values), None):
        raise InputError(f"There is no setting '{idle}' here.")
    for field in fields_of(settings):
        if field.choices and isinstance(values.get(field.name), str):
            values[field.name] = values[field.name].strip().lower()
        if values.get(field.name) == "" and field.default is None and field.name != "target":
            values[field.name] = None  # How a flag or a form clears what the preset says.
    try:
        return settings(**values)
    except ValidationError as error:
        raise InputError(_sentence(settings, error)) from None


def changes(settings: Settings) -> dict[str, Any]:
    """The values that `resolve` needs, beside the preset's name, to give these settings again."""
    kind = type(settings)
    needed = {name: value for name, value in settings if kind.model_fields[name].is_required() or name == "preset"}
    base = resolve(kind, needed)
    if isinstance(settings, BudgetSettings) and settings.norm != dict(base)["norm"]:
        needed["norm"] = settings.norm  # The default budget depends on it.
        base = resolve(kind, needed)
    return needed | {name: value for name, value in settings if value != getattr(base, name)}


def _sentence(settings: type[Options], error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"{message}."
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        return f"There is no setting '{name}'{did_you_mean(name, settings.model_fields)}"
    if problem["type"] == "missing":
        return f"The setting '{name}' is needed. {settings.model_fields[name].description}"
    if problem["type"] == "value_error":
        return f"The setting '{name}' {message}."
    should = message.removeprefix("Input ").removeprefix("String ").partition(", unable")[0]
    return f"The setting '{name}' {should}, not '{str(problem['input'])[:40]}'."
