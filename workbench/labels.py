"""Labels as people keep them: in a table beside the pictures, or in the names of their folders."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from workbench.errors import InputError
from workbench.samples import Sample
from workbench.tables import read_table, read_text

_NIPS_FILES = ("images.csv", "dev_dataset.csv")
_HEADINGS = {
    "filename": ("file", "file_name", "image", "image_id", "imageid", "image_name", "path", "name", "id"),
    "label": ("truelabel", "true_label", "class", "class_id", "category"),
    "targeted_label": ("targetclass", "target_class", "target_label", "target"),
}


@dataclass(frozen=True)
class Labelled:
    samples: list[Sample]
    source: str = ""
    """What the labels come from, to stand in a sentence."""
    first_class: int = 0
    """The number that the layout gives the first class."""
    notes: tuple[str, ...] = ()

    @property
    def bare(self) -> list[Sample]:
        return [replace(sample, label=None) for sample in self.samples]


def labelled(samples: list[Sample], images: Path, table: Path | None = None) -> Labelled:
    """Label the samples from `table`, else from the folder's own table, else by their class folders."""
    own = {path.name.lower(): path for path in images.glob("*.[cC][sS][vV]")}
    table = table or own.get("labels.csv") or next((own[n] for n in _NIPS_FILES if n in own and _is_nips(own[n])), None)
    if table is None:
        by_folder = [replace(sample, label=sample.folder) for sample in samples]
        return Labelled(by_folder, "the folders' names" if samples[0].folder else "")
    rows = read_table(table, "filename", "label", other_names=_HEADINGS)
    index = _Index(rows, table.name, {sample.folder.casefold() for sample in samples if sample.folder})
    found = [index.row_of(sample) for sample in samples]
    used = {row["filename"] for row in found if row}
    absent = list(dict.fromkeys(row["filename"] for row in rows if row["filename"] not in used))
    missing = f"{len(absent)} of its rows name files that are not there, such as '{absent[0]}'" if absent else ""
    done = []
    for sample, row in zip(samples, found, strict=True):
        if not row or not row["label"]:
            more = f", and {missing}" * bool(missing and images.is_dir())
            raise InputError(f"'{table.name}' has no label for '{sample.name}'{more}.")
        done.append(replace(sample, label=row["label"], target=row.get("targeted_label") or None))
    notes = (f"In '{table.name}', {missing}.",) if missing and images.is_dir() else ()
    # The NIPS 2017 competition counted from 1, and is known by its headings.
    return Labelled(done, f"'{table.name}'", int({"imageid", "truelabel"} <= set(rows[0])), notes)


def _is_nips(table: Path) -> bool:
    with suppress(InputError):
        return "truelabel" in read_text(table).casefold()
    return False


class _Index:
    """Finds a picture's row by the most exact name that the table has for it."""

    def __init__(self, rows: list[dict[str, str]], name: str, class_folders: set[str]) -> None:
        self._name = name
        self._rows: dict[tuple[str, str], list[dict[str, str]]] = defaultdict(list)
        for row in rows:
            path = PurePosixPath(row["filename"].replace("\\", "/"))
            keys = _keys(path.parent.name, path.name)
            # A row that names a class folder is not for a picture in another.
            for key in {("exact", row["filename"]), *keys[: 1 if path.parent.name.casefold() in class_folders else 2]}:
                self._rows[key].append(row)

    def row_of(self, sample: Sample) -> dict[str, str] | None:
        folder, path = sample.folder or sample.path.parent.name, sample.path
        keys = [("exact", sample.name), *_keys(folder, path.name), *_keys(folder, path.stem)]
        rows = next((self._rows[key] for key in keys if key in self._rows), [])
        if len({(row["label"], row.get("targeted_label")) for row in rows}) > 1:
            raise InputError(f"'{self._name}' has two different rows for '{sample.name}'.")
        return rows[0] if rows else None


def _keys(folder: str, name: str) -> list[tuple[str, str]]:
    return [("in folder", f"{folder}/{name}".casefold()), ("any folder", name.casefold())]
