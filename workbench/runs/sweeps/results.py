"""A sweep's folder: its rows, and the table, CSV and report made from them. No torch is needed."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from markupsafe import Markup
from pydantic import BaseModel, ValidationError

from workbench.errors import InputError
from workbench.judge.statistics import Gain
from workbench.judge.verdicts import Pair
from workbench.runs import wording
from workbench.runs.concepts.wording import sigma
from workbench.runs.folder import write_file, write_json
from workbench.runs.markup import STYLE, TEMPLATES, parts
from workbench.runs.per_image.summary import ALL_VICTIMS
from workbench.runs.plot import Point, plot, shift_against_success
from workbench.runs.records import FORMAT
from workbench.runs.sweeps.rows import Row
from workbench.runs.table import write_csv
from workbench.runs.wording import Cell, Digest, Headline, Matrix, Table, counted, percent

T = TypeVar("T")
_SOURCES = ("surrogate", "run")
"""Axes that name a row even where they have one value."""


class SweepRecord(BaseModel):
    """`sweep.json`."""

    format: int = FORMAT
    plan: str = ""
    title: str
    description: str
    plot: str
    rows: list[Row] = []
    models: list[str] = []
    notes: list[str] = []
    doubts: list[str] = []
    """The checks that its audits failed."""
    failed_gates: int = 0
    missing: int = 0
    failures: dict[str, str] = {}
    running: bool = False
    kind: str = ""
    settings: dict[str, Any] = {}
    command: str | None = None
    versions: dict[str, str] = {}


@dataclass
class Sweep:
    folder: Path
    record: SweepRecord

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        try:
            return cls(Path(folder), SweepRecord.model_validate_json((Path(folder) / "sweep.json").read_bytes()))
        except (OSError, ValidationError) as error:
            raise InputError(f"'{folder}' is not a sweep's folder: it has no readable sweep.json.") from error

    @property
    def rows(self) -> list[Row]:
        return self.record.rows

    def save(self) -> None:
        write_json(self.folder / "sweep.json", self.record)

    def conclude(self) -> None:
        write_csv(self.folder / "results.csv", self._tidy())
        page = TEMPLATES.get_template("report.html")
        html = page.render(about=self.record, digest=self.digest(), body=self.body(), style=STYLE)
        write_file(self.folder / "report.html", html.encode())
        self.save()

    def _tidy(self) -> Iterator[dict[str, object]]:
        axes, measures = self._axes(), self._measures()
        no_gain = {f"gain {name}": None for name in Gain.model_fields if any(row.gain for row in self.rows)}
        defended = any(row.clean for row in self.rows)
        for row in self.rows:
            for task, rate in {"all": row.asr, **row.asr_by_task}.items():
                pairs = {name: dict(row.measures.get(name, ())) for name in measures}
                yield {
                    **{axis: row.labels.get(axis) for axis in axes},
                    "task": task,
                    **rate.model_dump(),
                    **{f"{name} {side}": pair.get(side) for name, pair in pairs.items() for side in Pair.model_fields},
                    **({f"gain {name}": value for name, value in row.gain} if row.gain and task == "all" else no_gain),
                    **({} if row.shift is None else {"shift": row.shift}),
                    **({"clean rate": row.clean and row.clean[1].rate} if defended else {}),
                    "images": row.images,
                    "seconds": row.seconds,
                    **{f"published {column}": value * (task == "all") for column, value in row.published.items()},
                    "runs": " ".join(row.runs),
                }

    def _axes(self) -> list[str]:
        return list(dict.fromkeys(axis for row in self.rows for axis in row.labels))

    def _measures(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.measures))

    def digest(self) -> Digest:
        record, runs = self.record, len({run for row in self.rows for run in row.runs})
        notes = [record.description] * bool(record.description)
        notes += [f"Failed ({cell}): {why}" for cell, why in record.failures.items()]
        provenance = f"Judged from saved PNGs by {'; '.join(record.models) or 'no model yet'}."
        tables = [*self._tables(), *(matrix.table for matrix in filter(None, [self._matrix()])), *self._gains()]
        headline = self._headline(runs)
        if record.doubts:
            headline = Headline(f"{headline.text} An audit's check failed, so this is in doubt.", "partly")
        return Digest(record.title, headline, notes + record.doubts + record.notes, provenance, tables)

    def _headline(self, runs: int) -> Headline:
        if missing := self.record.missing:
            so_far = ", so the figures are of what is done so far" * bool(self.rows)
            text = f"{counted(missing, 'run')} did not finish{so_far}. Run the sweep again to go on."
            return Headline(text, "partly")
        if self.record.kind == "defend":
            return self._best_defence()
        overall = {
            name: own[ALL_VICTIMS]
            for name, own in self._series("victim", lambda row: {"": row.asr}).items()
            if ALL_VICTIMS in own and own[ALL_VICTIMS].count
        }
        if not overall:
            return Headline(f"All {counted(runs, 'run')} finished.", "fooled")
        name, asr = max(overall.items(), key=lambda item: item[1].rate or 0)
        text = f"The best transfer ({name}) succeeded" if len(overall) > 1 else "The images transferred"
        return wording.rated(f"{text} in {asr.successes} of {asr.count} trials", asr)

    def _best_defence(self) -> Headline:
        """Each is held to the better of the attacks on it."""
        rows = [row for row in self.rows if row.labels.get("victim", ALL_VICTIMS) == ALL_VICTIMS] or self.rows
        rows = sorted((row for row in rows if row.labels["defence"] != "none"), key=lambda row: row.asr.rate or 0)
        worst = {row.labels["defence"]: row.asr for row in rows if row.asr.count}
        if not worst:
            return Headline("Nothing to show: behind each defence, the clean pictures already met the goal.", "void")
        name, asr = min(worst.items(), key=lambda item: item[1].rate or 0)
        which = f"the best of these defences, {name}" if len(worst) > 1 else name
        return wording.rated(f"Behind {which}, the attack succeeded in {asr.successes} of {asr.count} trials", asr)

    def _matrix(self) -> Matrix | None:
        if "victim" not in self._axes():
            return None
        rows = self._series("victim", lambda row: {"": Cell(row.asr, row.white_box)})
        columns = list(dict.fromkeys(victim for cells in rows.values() for victim in cells))
        return Matrix("Source", sorted(columns, key=("CNNs", "ViTs", ALL_VICTIMS).__contains__), rows)

    def _gains(self) -> list[Table]:
        """MAP's gain. Where victims are pooled, only that of the pools."""
        rows = [row for row in self.rows if row.gain]
        rows = [row for row in rows if row.labels.get("victim") in ("CNNs", "ViTs", ALL_VICTIMS)] or rows
        axes = [axis for axis in self._axes() if axis != "map"]
        cells = [
            [
                *(row.labels.get(axis, "") for axis in axes),
                f"{100 * g.points:+.1f}",
                f"{100 * g.low:+.0f} to {100 * g.high:+.0f}",
            ]
            for row in rows
            if (g := row.gain)
        ]
        return [Table([*map(_titled, axes), "MAP's gain, in points", "95% interval, paired"], cells)] * bool(cells)

    def _tables(self) -> list[Table]:
        """The long table, unless the matrix says it all."""
        if all(
            "victim" in row.labels and not row.asr_by_task and not (row.published or row.clean) for row in self.rows
        ):
            return []
        axes, measures = self._axes(), self._measures()
        tasks, published = list(dict.fromkeys(t for row in self.rows for t in row.asr_by_task)), self.rows[0].published
        clean = next(([row.clean[0]] for row in self.rows if row.clean), [])
        header = [
            *map(_titled, axes),
            "Success",
            "95% interval",
            *clean,
            *(f"Published ({name})" for name in published),
        ]
        cells = [
            [
                *(row.labels.get(axis, "") for axis in axes),
                percent(row.asr.rate),
                wording.interval(row.asr),
                *(
                    f"{percent(row.clean[1].rate)} ({wording.interval(row.clean[1])})" if row.clean else "–"
                    for _ in clean
                ),
                *(value or "–" for value in row.published.values()),
                *(percent(row.asr_by_task[task].rate) if task in row.asr_by_task else "–" for task in tasks),
                *(
                    f"{p.clean:.3g} → {p.adversarial:.3g}" if (p := row.measures.get(name)) else "–"
                    for name in measures
                ),
                *([] if row.shift is None else [sigma(row.shift)]),
                str(row.images),
                wording.duration(row.seconds),
            ]
            for row in self.rows
        ]
        return [
            Table(
                [
                    *header,
                    *map(str.capitalize, tasks),
                    *measures,
                    *["Concept shift"] * (self.rows[0].shift is not None),
                    "Images",
                    "Time",
                ],
                cells,
            )
        ]

    def _series(self, across: str, rates: Callable[[Row], dict[str, T]]) -> dict[str, dict[str, T]]:
        """Group the rows by all that varies among them but `across`."""
        others = [
            a
            for a in self._axes()
            if a != across and (a in _SOURCES or len({row.labels.get(a) for row in self.rows}) > 1)
        ]
        series: dict[str, dict[str, T]] = defaultdict(dict)
        for row in self.rows:
            for part, rate in rates(row).items():
                name = ", ".join(filter(None, [*(_worded(axis, row.labels.get(axis)) for axis in others), part]))
                series[name or self.record.title][row.labels.get(across, "")] = rate
        return series

    def body(self) -> Markup:
        if not self.rows:
            return Markup()
        axes = self._axes() or [""]
        across = self.record.plot if self.record.plot in axes else axes[-1]
        measure = self.record.plot if self.record.plot in self._measures() else None

        def points(row: Row) -> dict[str, Point]:
            if measure:
                return {side: Point(value) for side, value in row.measures.get(measure, ())}
            rates = row.asr_by_task if across == "step" else {"": row.asr}
            return {name: Point(r.rate, r.low, r.high) for name, r in rates.items() if r.rate is not None}

        figures = [parts.heat(matrix)] if (matrix := self._matrix()) else []
        if self.record.plot == "shift":
            shared = {
                label for label in self.rows[0].labels.items() if all(label in r.labels.items() for r in self.rows)
            }
            shifts = {
                ", ".join(" ".join(label) for label in row.labels.items() if label not in shared): (row.shift, point)
                for row in self.rows
                for point in points(row).values()
                if row.shift is not None
            }
            figures.append(parts.plot(shift_against_success(shifts), "Concept shift against success"))
        elif across != "victim" or measure:
            svg = plot(_titled(across), measure, self._series(across, points))
            figures.insert(0, parts.plot(svg, f"{measure or 'Success'} by {across}"))
        return Markup(parts.stack(*figures, *map(parts.wide_table, self._gains() + self._tables())))


def _worded(axis: str, value: str | None) -> str | None:
    words = {"true": "with", "false": "without"}.get(str(value).lower())
    return f"{words} {'MAP' if axis == 'map' else axis}" if words else value


def _titled(axis: str) -> str:
    return axis.replace("_", " ").capitalize()
