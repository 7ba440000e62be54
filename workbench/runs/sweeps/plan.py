"""From a sweep file to its cells. Every cell's settings are checked before the first one runs."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from workbench import paths
from workbench.attacks.presets import plain_keys, preset_names, read_preset, read_yaml, resolve, with_paths
from workbench.attacks.settings import KINDS, RejudgeSettings, Settings, SweepSettings
from workbench.errors import InputError
from workbench.models.catalogue import names_in
from workbench.samples import find_samples, sha256_if_readable
from workbench.tables import listed, read_text

MAX_CELLS = 10_000
Labels = dict[str, str]
_Axis = list[str] | dict[str, dict[str, str]]
"""A setting's values, or names that each stand for several settings."""


class Study(BaseModel, extra="forbid"):
    """A sweep file."""

    description: str = ""
    command: Literal["vlm", "classifier", "query", "concept", "patch", "evaluate", "audit"] = "vlm"
    settings: dict[str, str] = {}
    grid: dict[str, _Axis] = {}
    victims: list[str] = []
    test_shots: list[str] = []
    """Each run is judged again on each victim, and with each number of shots."""
    plot: str = ""
    published: dict[str, list[Labels]] = {}
    """For each column, rows of the labels that must match, and their `asr`."""


@dataclass(frozen=True)
class Cell:
    labels: Labels
    settings: Settings
    name: str
    """Of its run folder. It changes with anything that the result depends on."""
    source: "Cell | None" = None
    """The cell whose images this one judges again."""

    @property
    def title(self) -> str:
        return ", ".join(self.labels.values())

    def in_folder(self, folder: Path) -> Settings:
        places = {"out": self, "run": self.source}
        return self.settings.model_copy(update={name: folder / "runs" / c.name for name, c in places.items() if c})


@dataclass(frozen=True)
class Plan:
    title: str
    cells: list[Cell]
    study: Study = field(default_factory=Study)
    is_matrix: bool = False
    """Its runs are few: no steps are timed first, and one that was stopped shows what it has."""
    is_exclusive: bool = False
    """It takes no folder that holds another plan."""

    @property
    def name(self) -> str:
        return named(self.title, [cell.name for cell in self.cells])


def study_names() -> list[str]:
    return sorted(path.stem for path in paths.STUDIES.glob("*.yaml"))


def read_study(name: str) -> tuple[Path, Study]:
    path = (
        paths.STUDIES / f"{name.lower()}.yaml" if name.lower() in study_names() else Path(name).expanduser().absolute()
    )
    if not path.is_file():
        raise InputError(f"'{name}' is neither a file nor one of the studies {', '.join(study_names())}.")
    try:
        written = {key: value for key, value in read_yaml(path).items() if value != ""}
        return path, Study.model_validate(written | {"command": str(written.get("command", "vlm")).lower()})
    except ValidationError as error:
        problem = error.errors()[0]
        where = "' in '".join(str(part) for part in problem["loc"][1::-1])
        raise InputError(f"'{path.name}' is not a sweep file: see '{where}' ({problem['msg'].lower()}).") from None


def plan_of(settings: SweepSettings) -> Plan:
    path, study = read_study(settings.study)
    kind, fingerprints = KINDS[study.command], Fingerprints()
    flags = {
        name: getattr(settings, name)
        for name in ("images", "eps", "steps", "time_limit", "device", "reference_model", "questions")
    }
    flags = {name: value for name, value in flags.items() if value not in (None, "auto")}
    grid = {name: axis for name, axis in plain_keys(study.grid).items() if name not in flags}
    if settings.model:
        grid = {"model": listed(settings.model)} | {name: axis for name, axis in grid.items() if name != "model"}
    victims = listed(settings.victims) if settings.victims else study.victims
    if study.command != "vlm":
        if study.test_shots:
            raise InputError("Only a vision-language model's runs can be judged with shots.")
        flags, victims = flags | ({"victims": victims} if victims else {}), []  # A classifier's run has its own.
    count = math.prod(map(len, grid.values())) * (1 + len(victims)) * (1 + len(study.test_shots))
    if not 1 <= count <= MAX_CELLS:
        raise InputError(f"'{path.name}' has {count:,} cells; a sweep needs from 1 to {MAX_CELLS:,}.")
    cells: list[Cell] = []
    shared = {"share_time": True} if "share_time" in kind.model_fields else {}
    for choices in product(*(_choices(name, axis) for name, axis in grid.items())):
        labels = {name: label for name, (label, _) in zip(grid, choices, strict=True)}
        given = plain_keys(study.settings) | {name: value for _, values in choices for name, value in values.items()}
        given = _at_this_length(kind, given, settings.steps)
        if (beside := path.parent / given.get("preset", "")).is_file():
            given["preset"] = str(beside)
        for name in ("concept", "patch", "model"):
            if beside := paths.place(given.get(name, ""), path.parent):
                given[name] = str(beside)
        own_model = {"model": labels["model"]} if settings.model else {}
        try:
            resolved = resolve(kind, shared | with_paths(kind, given, path) | flags | own_model)
        except InputError as error:
            raise InputError(f"In the cell {', '.join(labels.values()) or 'of the sweep'}: {error}") from None
        cell = Cell(labels, resolved, named("-".join(labels.values()), fingerprints.of(resolved)))
        cells += _judged_again(cell, victims, study.test_shots)
    return Plan(path.stem, list({(cell.name, *cell.labels.values()): cell for cell in cells}.values()), study)


def _at_this_length(kind: type[Settings], given: dict[str, Any], steps: int | None) -> dict[str, Any]:
    """When a flag changes the steps, the settings that count steps keep their share of them."""
    if not steps or kind is not KINDS["vlm"] or given.get("preset", "fast") not in preset_names(kind):
        return given
    written = read_preset(kind, given.get("preset", "fast")).values | given
    counts = {name: str(written.get(name)) for name in ("steps", "start_steps", "judge_every")}
    whole = {name: int(text) for name, text in counts.items() if text.isdigit() and int(text)}
    return given | {name: max(1, count * steps // whole.get("steps", steps)) for name, count in whole.items()}


def _choices(name: str, axis: _Axis) -> list[tuple[str, dict[str, str]]]:
    if isinstance(axis, dict):
        return [(label, plain_keys(values)) for label, values in axis.items()]
    return [(value, {name: value}) for value in axis]


def _judged_again(cell: Cell, victims: list[str], shots: list[str]) -> Iterator[Cell]:
    """The cell itself, and then each other way of judging its images."""
    values = dict(cell.settings)
    own = {"victim": values["model"]} if victims else {}
    own |= (
        {"test_shots": str(values["shots"] if values["test_shots"] is None else values["test_shots"])} if shots else {}
    )
    yield Cell(cell.labels | own, cell.settings, cell.name)
    axes = {
        name: dict.fromkeys([own[name], *axis]) for name, axis in (("victim", victims), ("test_shots", shots)) if axis
    }
    for chosen in list(product(*axes.values()))[1:]:
        labels = dict(zip(axes, chosen, strict=True))
        given = {
            "model": labels.get("victim"),
            "test_shots": labels.get("test_shots"),
            "device": values["device"],
            "defence": values["defence"],
            "precision": values["precision"],
        }
        name = named("-".join(["judged", *chosen]), (cell.name, labels))
        yield Cell(cell.labels | labels, resolve(RejudgeSettings, given | {"run": "."}), name, cell)


def targets_plan(file: Path, given: Mapping[str, Any]) -> Plan:
    """An attack on each target in a text file, as the paper's `--prompt_file` has them."""
    targets = listed(read_text(file), "\n")
    if not 1 <= len(targets) <= MAX_CELLS:
        raise InputError(f"'{file.name}' holds {len(targets)} targets; it needs from 1 to {MAX_CELLS:,}, one a line.")
    if given.get("target") or given.get("untargeted"):
        raise InputError("A file of targets takes the place of --target and --untargeted.")
    fingerprints = Fingerprints()
    each = {target: resolve(KINDS["vlm"], {**given, "target": target, "out": None}) for target in targets}
    return Plan("targets", [Cell({"target": t}, s, named(t, fingerprints.of(s))) for t, s in each.items()])


def named(words: str, contents: object) -> str:
    plain = re.sub(r"[^A-Za-z0-9]+", "-", words).strip("-")[:48] or "run"
    return f"{plain}-{hashlib.sha256(repr(contents).encode()).hexdigest()[:8]}"


class Fingerprints:
    """Settings, with the contents of the files that they point to in place of their paths.

    The device and the batch size are left out. So are defaults, so that a later release finds the same runs.
    """

    def __init__(self, modules: Mapping[str, str] | None = None) -> None:
        """`modules` has a digest of each of the user's own models."""
        self._modules = dict(modules or {})
        self._contents = cache(
            lambda place: [(file.relative_to(place).as_posix(), sha256_if_readable(file)) for file in _files(place)]
        )

    def of(self, settings: Settings) -> list[tuple[str, object]]:
        values: dict[str, object] = {
            name: self._contents(value) if isinstance(value, Path) else value
            for name, value in settings
            if name not in ("device", "batch_size", "out")
            and (isinstance(value, Path) or value != type(settings).model_fields[name].default)
        }
        names = [
            name
            for text in (settings.model, *(getattr(settings, more, None) for more in ("victims", "concept", "patch")))
            if text
            for name in names_in(text)
        ]
        # Weights are too large to read for this.
        weights = [file.stat().st_mtime_ns for place in map(paths.place, names) if place for file in _files(place)]
        return sorted((values | {"weights": weights, "modules": self._modules}).items())


def _files(place: Path) -> list[Path]:
    found = {place, *place.glob("*"), *place.glob("adversarial/*")}
    with suppress(InputError):
        found |= {sample.path for sample in find_samples(place)}
    return sorted(path for path in found if path.is_file())
