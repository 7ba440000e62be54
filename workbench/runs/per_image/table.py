"""`results.csv`: a row for each image, or for each image and prompt."""

from collections.abc import Iterator

from workbench.judge.verdicts import ClassifierVerdict
from workbench.runs.records import ImageRecord


def rows(record: ImageRecord) -> Iterator[dict[str, object]]:
    verdict = record.verdict
    if verdict is None:
        return
    clip = None if isinstance(verdict, ClassifierVerdict) else verdict.clip
    scores = {f"clip_{name}": score for name, score in clip or ()}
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
            **scores,
            "steps": record.steps,
            "ended": record.ended,
        }
