"""What a sweep needs of a run of any kind: the outcome of each trial, and what the model made of clean pictures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench.judge.statistics import Rate, success_rate
from workbench.judge.verdicts import ClassifierVerdict, PatchTrial
from workbench.runs.folder import Run
from workbench.runs.per_image.summary import Mark
from workbench.runs.records import TrialsRecord


class Upkeep(NamedTuple):
    title: str
    rate: Rate


def patch_trials(run: Run) -> Iterator[tuple[str, PatchTrial]]:
    """Those that count towards the success rate."""
    for path in sorted((run.folder / "trials").glob("*.json")):
        record = TrialsRecord.model_validate_json(path.read_bytes())
        yield from ((record.stem, trial) for trial in record.trials if not (trial.control or trial.sweep))


def patch_marks(runs: Sequence[Run]) -> dict[str, list[Mark]]:
    marks = defaultdict(list)
    for stem, trial in (pair for run in runs for pair in patch_trials(run)):
        marks[stem].append(Mark(trial.success, trial.already, None))
    return marks


def _clean_outputs(run: Run) -> dict[tuple[str, object], str]:
    outputs: dict[tuple[str, object], str] = {(stem, trial.model): trial.clean for stem, trial in patch_trials(run)}
    return outputs | {(stem, t.prompt): t.clean.casefold() for stem, verdict in run.verdicts() for t in verdict.trials}


def upkeep(runs: Sequence[Run], undefended: Run) -> Upkeep:
    """Clean accuracy behind a defence; with no labels, how often the clean output is what it is without one."""
    labels = {
        (stem, None): verdict.label.name.casefold()
        for stem, verdict in undefended.verdicts()
        if isinstance(verdict, ClassifierVerdict) and verdict.labelled
    }
    expected: dict[tuple[str, object], str] = {**labels} or _clean_outputs(undefended)  # type: ignore[dict-item]
    marks = defaultdict(list)
    for key, output in (pair for run in runs for pair in _clean_outputs(run).items()):
        if key in expected:
            marks[key[0]].append(Mark(output == expected[key], False, None))
    return Upkeep("Clean accuracy" if labels else "Clean outputs unchanged", success_rate(marks.values()))
