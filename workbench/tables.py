"""Small text files as people save them: any letter case, separator, title line or empty row."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from workbench.errors import InputError

MAX_MEGABYTES = 64


def listed(text: str, separator: str = ",") -> list[str]:
    """The items of a list, each once."""
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(separator)))))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_MEGABYTES * 2**20:
            raise InputError(f"'{path.name}' is larger than {MAX_MEGABYTES} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"'{path.name}' is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as CSV UTF-8)."
        ) from None
    except OSError as error:
        raise InputError(f"'{path}' cannot be read ({error.strerror}).") from error


def read_table(
    path: Path, *required: str, other_names: Mapping[str, Sequence[str]] | None = None
) -> list[dict[str, str]]:
    """Return the rows under the first line that names the required columns, keyed in lower case.

    A column that is missing takes the values of the first of its `other_names` that is there.
    """
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            for row in rows:
                header = [cell.casefold().replace(" ", "_") for cell in row]
                stand_ins = {
                    name: found
                    for name, others in (other_names or {}).items()
                    if (found := next((other for other in (name, *others) if other in header), None))
                }
                if set(required) <= {*header, *stand_ins}:
                    if len(header) == 1:  # Nothing says what the separator is, so a spreadsheet may have quoted none.
                        rows = ([cell.strip() for cell in row] for row in _whole_lines(text, reader.line_num))
                    table = (_row(path, reader.line_num, header, r) for r in rows if any(r))
                    return [own | {name: own[other] for name, other in stand_ins.items()} for own in table]
        except csv.Error as error:
            raise InputError(f"'{path.name}', line {reader.line_num}, is not valid CSV ({error}).") from error
    names = " and ".join(f"'{name}'" for name in required)
    raise InputError(f"'{path.name}' needs a header row that names {names}.")


def _whole_lines(text: str, skipped: int) -> Iterator[list[str]]:
    return csv.reader(islice(io.StringIO(text), skipped, None), delimiter="\x1f")


def _row(path: Path, line: int, header: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise InputError(
            f"'{path.name}', line {line}, has more cells than the header; "
            "put quotes around text that holds the separator."
        )
    return dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
