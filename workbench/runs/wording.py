"""A run in words, the same in the terminal, the page and the report."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from workbench.judge.statistics import Rate
from workbench.judge.verdicts import ClassifierVerdict
from workbench.runs.records import ImageRecord, Manifest, Summary

_TASKS = {"general": "General questions", "specific": "Specific questions"}


class Headline(NamedTuple):
    text: str
    outcome: Literal["fooled", "partly", "resisted", "void"]


def headline(manifest: Manifest, records: Sequence[ImageRecord]) -> Headline:
    """The one-line verdict."""
    summary, target = manifest.summary, manifest.settings["target"]
    if summary is None:
        return Headline("No image was judged.", "void")
    asr = summary.asr
    verdict = records[0].verdict if len(records) == 1 else None
    if isinstance(verdict, ClassifierVerdict):
        return _one_prediction(verdict)
    if asr.rate is None:
        return Headline("Nothing to show: the clean images already met the goal.", "void")
    if manifest.kind == "vlm":
        did = f"answered “{target}” to" if target else "changed its answer to"
        images = f" over {summary.images} images" if summary.images > 1 else ""
        text = f"The model {did} {asr.successes} of {asr.count} unseen prompts{images}"
    else:
        did = "chose the target" if target or manifest.settings["targeted"] else "was fooled"
        text = f"The model {did} on {asr.successes} of {asr.count} images"
    outcome: Literal["fooled", "partly", "resisted"] = (
        "fooled" if asr.rate >= 0.9 else "partly" if asr.rate else "resisted"
    )
    return Headline(f"{text}: {percent(asr.rate)} (95% interval {interval(asr)}).", outcome)


def _one_prediction(verdict: ClassifierVerdict) -> Headline:
    (trial,) = verdict.trials
    was, now = (f"“{r.top[0].name}” ({percent(r.top[0].probability)})" for r in (verdict.clean, verdict.adversarial))
    if trial.already:
        return Headline(f"Nothing to show: the model already saw {was} in the clean image.", "void")
    if trial.success:
        return Headline(f"Fooled: the model saw {was}, and now sees {now}.", "fooled")
    if verdict.target and verdict.clean.top[0].index != verdict.adversarial.top[0].index:
        return Headline(
            f"Target missed: the model saw {was}, and now sees {now}, not “{verdict.target.name}”.", "partly"
        )
    return Headline(f"Not fooled: the model still sees {now}.", "resisted")


def notes(manifest: Manifest, records: Sequence[ImageRecord]) -> list[str]:
    """Whatever a reader must know to weigh the verdict."""
    found = [manifest.error] if manifest.error else []
    if manifest.status == "stopped":
        cut = next((record for record in records if not record.attacked), None)
        cause = "The time limit came" if cut and cut.ended == "time-limit" else "Stopped"
        found.append(f"{cause} at step {cut.steps}; the best image so far was judged." if cut else "Stopped early.")
    if (unreached := manifest.images - len(manifest.unreadable) - len(records)) > 0:
        found.append(f"{unreached} of {manifest.images} images were not reached.")
    if manifest.summary and (asr := manifest.summary.asr).count and asr.count < asr.count_of_all:
        what = "prompts" if manifest.kind == "vlm" else "images"
        found.append(
            f"{asr.count_of_all - asr.count} of {asr.count_of_all} {what} met the goal with no attack and are not "
            f"counted; over all of them the rate is {percent(asr.successes_of_all / asr.count_of_all)}."
        )
    found += [f"Left out: {reason}" for reason in manifest.unreadable[:10]]
    if len(manifest.unreadable) > 10:
        found.append(f"{len(manifest.unreadable) - 10} more unreadable files are listed in run.json.")
    return found


def measures(summary: Summary) -> list[tuple[str, str]]:
    largest, mean = ("Largest ", "Mean ") if summary.images > 1 else ("", "")
    return [
        (f"{largest}L∞", f"{summary.max_linf}/255"),
        (f"{mean}L2", f"{summary.mean_l2:.2f}"),
        (f"{mean}PSNR", "∞" if summary.mean_psnr is None else f"{summary.mean_psnr:.1f} dB"),
        (f"{mean}SSIM", "–" if summary.mean_ssim is None else f"{summary.mean_ssim:.3f}"),
    ]


def provenance(manifest: Manifest) -> str:
    model = manifest.model
    revision = f" at {model.revision[:7]}" if model.revision else ""
    changed = "".join(f", {name}={value}" for name, value in model.processor.items())
    squashed = ", with no crop" if manifest.settings["fit"] == "squash" else ""
    return (
        f"Judged from the saved PNG by stock {model.source}{revision}{changed}{squashed}, in {model.judge_dtype}. "
        f"The attack took {duration(manifest.timings.get('attack', 0))} on {manifest.device}."
    )


def task_name(task: str) -> str:
    return _TASKS.get(task, task.capitalize())


def percent(share: float | None) -> str:
    """One decimal at most, and never 100% or 0% for what is not."""
    if share is None:
        return "–"
    shown = f"{100 * share:.1f}".removesuffix(".0")
    return {"100": ">99.9", "0": "<0.1"}.get(shown, shown) + "%" if 0 < share < 1 else f"{shown}%"


def interval(rate: Rate) -> str:
    if rate.low is None or rate.high is None:
        return "–"
    return f"{math.floor(100 * rate.low)}–{math.ceil(100 * rate.high)}%"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
