"""`results.csv`: a row for each image, or for each image and prompt, victim or control."""

from collections.abc import Iterator

from workbench.judge.verdicts import Arm, ClassifierVerdict, ConceptVerdict, VictimTrial
from workbench.runs.records import ImageRecord


def rows(record: ImageRecord) -> Iterator[dict[str, object]]:
    verdict = record.verdict
    if verdict is None:
        return
    if isinstance(verdict, ConceptVerdict):
        yield from (_concept_row(record, name, arm) for name, arm in verdict.arms.items())
        return
    scores = {f"clip_{name}": score for name, score in getattr(verdict, "clip", None) or ()}
    victims = verdict.victims if isinstance(verdict, ClassifierVerdict) else []
    for trial in (*verdict.trials, *victims):
        about: dict[str, object] = {"task": trial.task, "prompt": trial.prompt} if verdict.kind == "vlm" else {}
        if isinstance(verdict, ClassifierVerdict):
            about = {
                "label": verdict.label.index,
                "target": verdict.target and verdict.target.index,
                "clean_class": verdict.clean.top[0].index,
                "clean_probability": verdict.clean.top[0].probability,
                "adversarial_class": verdict.adversarial.top[0].index,
                "adversarial_probability": verdict.adversarial.top[0].probability,
            }
        if isinstance(trial, VictimTrial):
            about = {"victim": trial.victim} | dict.fromkeys(about)
        elif victims:
            about = {"victim": None} | about
        yield {
            "image": record.stem,
            **about,
            **trial.model_dump(include={"clean", "adversarial", "success", "already"}),
            **verdict.distortion.model_dump(),
            **scores,
            **(
                {"eps": record.eps, "attack": record.attack}
                if record.eps
                else {"queries" if verdict.kind == "label" else "steps": record.steps}
            ),
            "ended": record.ended,
        }


def _concept_row(record: ImageRecord, name: str, arm: Arm) -> dict[str, object]:
    return {
        "image": record.stem,
        "arm": name,
        **arm.trial.model_dump(exclude={"task", "prompt"}),
        **arm.shifts.model_dump(exclude={"by_concept", "drift"}),
        **{f"shift of {concept}": shift for concept, shift in arm.shifts.by_concept.items()},
        **arm.distortion.model_dump(),
        "steps": record.steps,
        "ended": record.ended,
    }
