"""A model's class names as people keep them: typed, in a text, CSV or JSON file, or as folders."""

import csv
import json
import re
from collections.abc import Iterable

from workbench import paths
from workbench.errors import InputError
from workbench.tables import read_text

_INDEX, _MORE_COLUMNS = r"(?P<index>\d+)(\.0)?", r"([,;|\t](?!_).*)?"
_NUMBERED = (
    rf"{_INDEX}[\s,;:|]+(?P<name>\S.*?){_MORE_COLUMNS}",
    rf"(?P<name>.*?\S)\s*[,;:|\t]\s*{_INDEX}{_MORE_COLUMNS}",
)


def read_class_names(given: object) -> list[str]:
    """In order, and without commas. An error ends a sentence about a setting."""
    place = paths.place(str(given))
    if isinstance(given, list | tuple):
        names = list(map(str, given))
    elif place and place.is_dir():
        names = sorted(path.name for path in place.iterdir() if path.is_dir() and not path.name.startswith("."))
    else:
        names = _written((read_text(place) if place else str(given)).strip())
    # ImageNet lists synonyms after a comma and a space.
    names = [name.partition(", ")[0].replace(",", " ").strip("\"' \t") for name in names]
    if len(names := list(filter(None, names))) < 2:
        raise InputError(f"must be two or more names, a file of them or a folder of classes, not '{str(given)[:60]}'")
    return names


def _written(text: str) -> list[str]:
    lines: Iterable[str]
    if text.startswith(("[", "{")):
        try:
            stored = json.loads(text)
        except ValueError as error:
            raise InputError(f"is not valid JSON ({error})") from None
        lines = [f"{key}: {value}" for key, value in stored.items()] if isinstance(stored, dict) else map(str, stored)
    elif "\n" in text:
        lines = (line.replace('"', "") for line in text.splitlines() if not line.startswith(("#", "```")))
    else:
        return next(csv.reader([re.sub(r"[;\t]", ",", text)], skipinitialspace=True), [])
    return _in_order(list(filter(None, (line.strip(",;| \t") for line in lines))))


def _in_order(lines: list[str]) -> list[str]:
    """By their own numbers if they have some, in which case a heading is passed over."""
    for pattern in _NUMBERED:
        found = [re.fullmatch(pattern, line) for line in lines]
        rows = sorted((int(row["index"]), row["name"]) for row in found if row)
        if len(rows) > 1 and all(found[-len(rows) :]) and len(lines) - len(rows) <= 2:
            if rows[0][0] > 1 or [index - rows[0][0] for index, _ in rows] != list(range(len(rows))):
                raise InputError("numbers its classes, but not one after another from 0 or 1")
            return [name for _, name in rows]
    return lines
