"""From a sweep's finished runs to the rows of its table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from pydantic import BaseModel

from workbench.judge.statistics import Rate
from workbench.judge.verdicts import Pair
from workbench.runs.folder import Run
from workbench.runs.per_image.summary import summarise
from workbench.runs.records import StepRates, Summary
from workbench.runs.sweeps.plan import Cell, Labels, Study


class Row(BaseModel):
    labels: Labels
    asr: Rate
    asr_by_task: dict[str, Rate]
    measures: dict[str, Pair]
    images: int
    seconds: float
    """Of attack, in a run on average."""
    published: dict[str, str]
    runs: list[str]


def rows_of(finished: Sequence[tuple[Cell, Run]], study: Study) -> list[Row]:
    """A row for each cell, with seeds pooled. Several targets also get a row that pools them."""
    groups: dict[tuple[tuple[str, str], ...], list[Run]] = defaultdict(list)
    targets = {cell.labels.get("target") for cell, _ in finished}
    for pooled in [{}, {"target": "all"}][: min(2, len(targets))]:
        for cell, run in finished:
            groups[tuple((name, v) for name, v in (cell.labels | pooled).items() if name != "seed")].append(run)
    return [row for labels, runs in groups.items() for row in _rows(dict(labels), runs, study)]


def _rows(labels: Labels, runs: list[Run], study: Study) -> Iterator[Row]:
    summary = _pooled(runs)
    measures = {"CLIP score": summary.mean_clip}
    if pairs := [
        run.summary.value_likeness for run in runs if isinstance(run.summary, Summary) and run.summary.value_likeness
    ]:
        measures["Value likeness"] = Pair(
            clean=fmean(p.clean for p in pairs), adversarial=fmean(p.adversarial for p in pairs)
        )
    known = {name: str(value).lower() for name, value in (runs[0].manifest.settings | labels).items()}
    published = {
        column: next(
            (r.get("asr", "") for r in rows if all(known.get(k) == v.lower() for k, v in r.items() if k != "asr")), ""
        )
        for column, rows in study.published.items()
    }
    stages: dict[str, StepRates | Summary] = {str(step): rates for step, rates in summary.by_step.items()}
    for step, rates in (stages or {"": summary}).items():
        yield Row(
            labels=labels | ({"step": step} if step else {}),
            asr=rates.asr,
            asr_by_task=rates.asr_by_task,
            measures={name: pair for name, pair in measures.items() if pair},
            images=summary.images,
            seconds=fmean(run.manifest.timings.get("attack", 0) for run in runs),
            published=published,
            runs=[run.folder.name for run in runs],
        )


def _pooled(runs: list[Run]) -> Summary:
    """All trials on one picture stay together, whichever run made them, because the interval resamples pictures."""
    named = [(record.stem, record.verdict) for run in runs for record in run.records() if record.verdict]
    summary = summarise([verdict for _, verdict in named], [stem for stem, _ in named])
    assert summary
    return summary
