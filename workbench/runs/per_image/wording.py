"""A run's adversarial images in words."""

from collections.abc import Sequence
from pathlib import Path

from workbench.judge.verdicts import ClassifierVerdict
from workbench.runs import wording
from workbench.runs.folder import Run
from workbench.runs.records import ImageRecord, Manifest, RunSummary, Summary
from workbench.runs.wording import Digest, Headline, Table, percent

_ROWS = 20


def digest(run: Run) -> Digest:
    manifest, records = run.manifest, list(run.records())
    judge = wording.stock_models(manifest)
    effort = f"The attack {wording.took(manifest, 'attack')}."
    if manifest.kind == "rejudge":
        effort = f"The images come from the run {Path(manifest.settings['run']).name}."
    return Digest(
        f"{manifest.settings['preset']} on {manifest.model.source}",
        _headline(manifest, records),
        _notes(manifest, records),
        f"Judged from the saved PNG by {judge}. {effort}",
        _tables(manifest, records),
    )


def _headline(manifest: Manifest, records: Sequence[ImageRecord]) -> Headline:
    summary, target = manifest.summary, manifest.settings["target"]
    if not isinstance(summary, Summary):
        return Headline("No image was judged.", "void")
    asr = summary.asr
    verdict = records[0].verdict if len(records) == 1 else None
    if isinstance(verdict, ClassifierVerdict):
        return _one_prediction(verdict)
    if asr.rate is None:
        return Headline("Nothing to show: the clean images already met the goal.", "void")
    if manifest.kind != "classifier":
        did = f"answered “{target}” to" if target else "changed its answer to"
        images = f" over {summary.images} images" if summary.images > 1 else ""
        if manifest.training:
            images = f" on {wording.counted(summary.images, 'unseen picture')}"
        text = f"The model {did} {asr.successes} of {asr.count} unseen prompts{images}"
    else:
        did = "chose the target" if target or manifest.settings["targeted"] else "was fooled"
        text = f"The model {did} on {asr.successes} of {asr.count} images"
    return wording.rated(text, asr)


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


def _notes(manifest: Manifest, records: Sequence[ImageRecord]) -> list[str]:
    found = []
    if manifest.status == "stopped":
        cut = next((record for record in records if not record.attacked), None)
        cause = "The time limit came" if cut and cut.ended == "time-limit" else "Stopped"
        found.append(f"{cause} at step {cut.steps}; the best image so far was judged." if cut else "Stopped early.")
    if unjudged := sum(record.verdict is None for record in records):
        found.append(f"{unjudged} of {len(records)} images have no verdict yet.")
    if (unreached := manifest.images - len(manifest.unreadable) - len(records)) > 0:
        found.append(f"{unreached} of {manifest.images} images were not reached.")
    if isinstance(manifest.summary, Summary):
        found += wording.uncounted(manifest.summary.asr, "prompts" if manifest.kind != "classifier" else "images")
        for name, pair in (
            ("CLIP score", manifest.summary.mean_clip),
            ("Value likeness", manifest.summary.value_likeness),
        ):
            if pair:
                found.append(f"{name}: {pair.clean:.3g} clean, {pair.adversarial:.3g} adversarial.")
    used = min((record.prompts_per_step for record in records if record.prompts_per_step), default=None)
    if used and used < manifest.settings.get("prompts_per_step", 0):
        found.append(f"Steps had as few as {wording.counted(used, 'prompt')}, for lack of memory or of prompts.")
    return found + wording.mishaps(manifest)


def _tables(manifest: Manifest, records: Sequence[ImageRecord]) -> list[Table]:
    if not isinstance(manifest.summary, Summary):
        return []
    outputs = ("Success",) if manifest.kind != "classifier" else ("Clean", "Adversarial", "Success")
    rows = [_row(record) for record in records[:_ROWS]]
    if len(records) > _ROWS:
        rows.append([f"and {len(records) - _ROWS} more"])
    tasks = [(wording.task_name(task), *wording.rate_cells(asr)) for task, asr in manifest.summary.asr_by_task.items()]
    return [
        Table(("Image", *outputs, "Steps", "L∞", "PSNR"), rows),
        *[Table(("Task", "Success", "Rate", "95% interval"), tasks)] * bool(tasks),
        *step_tables(manifest.summary),
    ]


def step_tables(summary: RunSummary | None) -> list[Table]:
    if not isinstance(summary, Summary) or not summary.by_step:
        return []
    steps = [
        [str(step), *(percent(rate.rate) for rate in (rates.asr, *rates.asr_by_task.values()))]
        for step, rates in summary.by_step.items()
    ]
    return [Table(("Step", "All", *map(wording.task_name, summary.asr_by_task)), steps)]


def _row(record: ImageRecord) -> list[str]:
    if not (verdict := record.verdict):
        return [record.stem]
    counted = [trial.success for trial in verdict.trials if not trial.already]
    if verdict.kind == "vlm":
        outputs = [f"{sum(counted)} of {len(counted)}"]
    else:
        (trial,) = verdict.trials
        outputs = [trial.clean, trial.adversarial, "already" if trial.already else "yes" if trial.success else "no"]
    psnr = verdict.distortion.psnr
    return [
        record.stem,
        *outputs,
        str(record.steps),
        f"{verdict.distortion.linf}/255",
        f"{psnr:.1f} dB" if psnr else "∞",
    ]
