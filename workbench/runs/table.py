"""`results.csv`: a row for each image, or for each image and prompt."""

import csv
import io
from collections.abc import Iterable, Iterator

from workbench.judge.verdicts import ClassifierVerdict
from workbench.runs.records import ImageRecord


def results_csv(records: Iterable[ImageRecord]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for number, row in enumerate(row for record in records for row in _rows(record)):
        if number == 0:
            writer.writerow(row)
        writer.writerow(map(_cell, row.values()))
    return text.getvalue()


def _rows(record: ImageRecord) -> Iterator[dict[str, object]]:
    verdict = record.verdict
    if verdict is None:
        return
    for trial in verdict.trials:
        about: dict[str, object] = {"task": trial.task, "prompt": trial.prompt}
        if isinstance(verdict, ClassifierVerdict):
            about = {
                "label": verdict.label.index,
                "target": verdict.target and verdict.target.index,
                "clean_class": verdict.clean.top[0].index,
                "clean_probability": verdict.clean.top[0].probability,
                "adversarial_class": verdict.adversarial.top[0].index,
                "adversarial_probability": verdict.adversarial.top[0].probability,
            }
        yield {
            "image": record.stem,
            **about,
            **trial.model_dump(include={"clean", "adversarial", "success", "already"}),
            **verdict.distortion.model_dump(),
            "steps": record.steps,
            "ended": record.ended,
        }


def _cell(value: object) -> object:
    """Keep text that a spreadsheet would run as a formula text."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return f"{value:.6g}" if isinstance(value, float) else value
