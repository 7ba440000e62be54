"""Rows as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from workbench.runs.folder import whole_file

Row = Mapping[str, object]


@contextmanager
def csv_rows(path: Path) -> Iterator[Callable[[Row], None]]:
    """Give a function that adds a row. The first row's keys are the header."""
    with whole_file(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer, started = csv.writer(file), False

        def add(row: Row) -> None:
            nonlocal started
            if not started:
                writer.writerow(row)
                started = True
            writer.writerow(map(_cell, row.values()))

        yield add


def write_csv(path: Path, rows: Iterable[Row]) -> None:
    with csv_rows(path) as add:
        for row in rows:
            add(row)


def _cell(value: object) -> object:
    """Keep text that a spreadsheet would run as a formula text."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return f"{value:.6g}" if isinstance(value, float) else value
