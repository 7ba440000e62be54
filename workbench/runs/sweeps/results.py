"""A sweep's folder: its rows, and the table, CSV and report made from them. No torch is needed."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from markupsafe import Markup
from pydantic import BaseModel, ValidationError

from workbench.errors import InputError
from workbench.judge.verdicts import Pair
from workbench.runs import wording
from workbench.runs.folder import write_file, write_json
from workbench.runs.markup import STYLE, TEMPLATES, parts
from workbench.runs.records import FORMAT
from workbench.runs.sweeps.plot import Point, plot
from workbench.runs.sweeps.rows import Row
from workbench.runs.table import write_csv
from workbench.runs.wording import Digest, Headline, Table, counted, percent

T = TypeVar("T")


class SweepRecord(BaseModel):
    """`sweep.json`."""

    format: int = FORMAT
    title: str
    description: str
    plot: str
    rows: list[Row] = []
    models: list[str] = []
    missing: int = 0
    failures: dict[str, str] = {}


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
        html = page.render(manifest=None, digest=self.digest(), body=self.body(), style=STYLE)
        write_file(self.folder / "report.html", html.encode())
        self.save()

    def _tidy(self) -> Iterator[dict[str, object]]:
        axes, measures = self._axes(), self._measures()
        for row in self.rows:
            for task, rate in {"all": row.asr, **row.asr_by_task}.items():
                pairs = {name: dict(row.measures.get(name, ())) for name in measures}
                yield {
                    **{axis: row.labels.get(axis) for axis in axes},
                    "task": task,
                    **rate.model_dump(),
                    **{f"{name} {side}": pair.get(side) for name, pair in pairs.items() for side in Pair.model_fields},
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
        text = f"All {counted(runs, 'run')} finished."
        if record.missing:
            text = f"{counted(runs, 'run')} finished, and {record.missing} did not. Run the sweep again to go on."
        provenance = f"Judged from saved PNGs by {'; '.join(record.models) or 'no model yet'}."
        return Digest(
            record.title, Headline(text, "partly" if record.missing else "fooled"), notes, provenance, self._tables()
        )

    def _tables(self) -> list[Table]:
        if not self.rows:
            return []
        axes, measures = self._axes(), self._measures()
        tasks, published = list(dict.fromkeys(t for row in self.rows for t in row.asr_by_task)), self.rows[0].published
        header = [*map(_titled, axes), "Success", "95% interval", *(f"Published ({name})" for name in published)]
        cells = [
            [
                *(row.labels.get(axis, "") for axis in axes),
                percent(row.asr.rate),
                wording.interval(row.asr),
                *(value or "–" for value in row.published.values()),
                *(percent(row.asr_by_task[task].rate) if task in row.asr_by_task else "–" for task in tasks),
                *(
                    f"{p.clean:.3g} → {p.adversarial:.3g}" if (p := row.measures.get(name)) else "–"
                    for name in measures
                ),
                str(row.images),
                wording.duration(row.seconds),
            ]
            for row in self.rows
        ]
        tables = [Table([*header, *map(str.capitalize, tasks), *measures, "Images", "Attack"], cells)]
        if "victim" in axes:
            victims = list(dict.fromkeys(row.labels["victim"] for row in self.rows))
            by_source = self._series("victim", lambda row: {"": row.asr})
            lines = [
                [name, *(percent(own[v].rate) if v in own else "–" for v in victims)] for name, own in by_source.items()
            ]
            tables.append(Table(["Source", *victims], lines))
        return tables

    def _series(self, across: str, rates: Callable[[Row], dict[str, T]]) -> dict[str, dict[str, T]]:
        """Group the rows by all that varies among them but `across`."""
        others = [a for a in self._axes() if a != across and len({row.labels.get(a) for row in self.rows}) > 1]
        series: dict[str, dict[str, T]] = defaultdict(dict)
        for row in self.rows:
            for part, rate in rates(row).items():
                name = ", ".join(filter(None, [*(row.labels.get(axis) for axis in others), part]))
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

        svg = plot(_titled(across), measure, self._series(across, points))
        figure = parts.plot(svg, f"{measure or 'Success'} by {across}")
        return Markup(parts.stack(figure, *map(parts.wide_table, self._tables())))


def _titled(axis: str) -> str:
    return axis.replace("_", " ").capitalize()
