"""From a sweep's finished runs to the rows of its table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from workbench.errors import InputError
from workbench.judge.concept_verdicts import MAIN
from workbench.judge.statistics import Gain, Rate, paired_gain, success_rate
from workbench.judge.verdicts import Pair
from workbench.runs.audits.report import audit_of
from workbench.runs.concepts.wording import concept_of
from workbench.runs.folder import Run
from workbench.runs.per_image.summary import Mark, Tally
from workbench.runs.records import PatchSummary, Summary
from workbench.runs.sweeps.marks import patch_marks, upkeep
from workbench.runs.sweeps.plan import Cell, Labels, Study
from workbench.runs.wording import victim_cells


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
    shift: float | None = None
    """A concept's, on the independent probes."""
    white_box: bool = False
    gain: Gain | None = None
    """With MAP: over the same cell without it, on the same pictures."""
    clean: tuple[str, Rate] | None = None
    """For audits, and where defences are compared: what is left of the model on clean pictures, under its title."""


def rows_of(finished: Sequence[tuple[Cell, Run]], study: Study) -> list[Row]:
    """A row for each cell, with seeds pooled. Several targets also get a row that pools them."""
    groups: dict[tuple[tuple[str, str], ...], list[Run]] = defaultdict(list)
    targets = {cell.labels.get("target") for cell, _ in finished}
    for pooled in [{}, {"target": "all"}][: min(2, len(targets))]:
        for cell, run in finished:
            groups[tuple((name, v) for name, v in (cell.labels | pooled).items() if name != "seed")].append(run)
    tallies = {labels: Tally(v for run in runs for v in run.verdicts()) for labels, runs in groups.items()}
    attacks = {labels: _attack_of(runs[0]) for labels, runs in groups.items()}
    unmasked = {_but_map(labels): tallies[labels] for labels in groups if not attacks[labels].get("map")}
    undefended = {
        _but_defence(key): runs[0] for key, runs in groups.items() if not runs[0].manifest.settings.get("defence")
    }
    rows = []
    for key, runs in groups.items():
        labels, plain = dict(key), undefended.get(_but_defence(key))
        common = {
            "seconds": fmean(run.manifest.timings.get("attack", 0) for run in runs),
            "runs": [run.folder.name for run in runs],
            "clean": upkeep(runs, plain) if plain and "defence" in labels else _clean_accuracy(runs[0]),
        }
        row = partial(_row, labels, runs[0].manifest.settings, study, common)
        if isinstance(runs[0].summary, PatchSummary):
            marks = patch_marks(runs)
            rows.append(row({}, asr=success_rate(marks.values()), asr_by_task={}, measures={}, images=len(marks)))
        else:
            without = unmasked.get(_but_map(key)) if attacks[key].get("map") else None
            rows += _rows(row, runs, labels.get("victim") == attacks[key]["model"], tallies[key], without)
    return rows


def _clean_accuracy(run: Run) -> tuple[str, Rate] | None:
    return ("Clean accuracy", audit.clean) if (audit := audit_of(run)) and audit.clean else None


def _row(
    labels: Labels, settings: dict[str, Any], study: Study, common: dict[str, Any], more: Labels, **own: Any
) -> Row:
    known = {name: str(value).lower() for name, value in (settings | labels | more).items()}
    published = {column: _published(rows, known) for column, rows in study.published.items()}
    return Row(labels=labels | more, published=published, **common, **own)


def _but_defence(labels: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple(label for label in labels if label[0] not in ("defence", "attack"))


def _but_map(labels: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple(label for label in labels if label[0] != "map")


def _attack_of(run: Run) -> dict[str, Any]:
    """The settings that made a run's images, also where it only judged them again."""
    if run.manifest.kind == "rejudge":
        with suppress(InputError):
            return Run.open(run.manifest.settings["run"]).manifest.settings
    return run.manifest.settings


def _rows(
    make: Callable[..., Row], runs: list[Run], white_box: bool, tally: Tally, unmasked: Tally | None
) -> Iterator[Row]:
    """One row, or one for each victim, or for each judged step."""
    summary = tally.summary()
    assert summary
    measures = {"CLIP score": summary.mean_clip}
    if pairs := [
        run.summary.value_likeness for run in runs if isinstance(run.summary, Summary) and run.summary.value_likeness
    ]:
        measures["Value likeness"] = Pair(
            clean=fmean(p.clean for p in pairs), adversarial=fmean(p.adversarial for p in pairs)
        )

    shifts = [found.arms[MAIN].shifts.independent for run in runs if (found := concept_of(run))]

    def row(more: Labels, asr: Rate, by_task: dict[str, Rate], marks: Callable[[Tally], dict[str, list[Mark]]]) -> Row:
        before, after = marks(unmasked) if unmasked else {}, marks(tally)
        both = [picture for picture in before if picture in after]
        victim = summary.victims.get(more.get("victim", ""))
        return make(
            more,
            asr=asr,
            asr_by_task=by_task,
            measures={name: pair for name, pair in measures.items() if pair},
            images=summary.images,
            shift=fmean(shifts) if shifts else None,
            white_box=victim.white_box if victim else white_box,
            gain=paired_gain([before[picture] for picture in both], [after[picture] for picture in both]),
        )

    for name, cell in victim_cells(summary).items():
        yield row({"victim": name}, cell.rate, {}, partial(Tally.pictures_on, column=name))
    for step, rates in summary.by_step.items():
        yield row({"step": str(step)}, rates.asr, rates.asr_by_task, partial(Tally.pictures, step=step))
    if not summary.victims and not summary.by_step:
        yield row({}, summary.asr, summary.asr_by_task, Tally.pictures)


def _published(rows: list[Labels], known: Labels) -> str:
    matching = (row for row in rows if all(known.get(k) == v.lower() for k, v in row.items() if k != "asr"))
    return next(matching, {}).get("asr", "")
