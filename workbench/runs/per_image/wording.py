"""A run's adversarial images in words."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from workbench.judge.verdicts import ClassifierVerdict
from workbench.runs import wording
from workbench.runs.folder import Run
from workbench.runs.per_image.summary import ALL_VICTIMS
from workbench.runs.records import ImageRecord, Manifest, RunSummary, Summary
from workbench.runs.wording import Digest, Headline, Table, counted, percent

_ROWS = 20


def digest(run: Run) -> Digest:
    manifest = run.manifest
    title, effort = (
        f"{manifest.settings['preset']} on {manifest.model.source}",
        f"The attack {wording.took(manifest, 'attack')}.",
    )
    if manifest.kind == "rejudge":
        effort = f"The images come from the run {Path(manifest.settings['run']).name}."
    if manifest.kind == "evaluate-images":
        title = f"The images in {Path(manifest.settings['adversarial']).name}"
        linf = (
            f", and lie within {run.summary.max_linf}/255 of the clean ones" if isinstance(run.summary, Summary) else ""
        )
        effort = f"The images come from {Path(manifest.settings['adversarial']).name}{linf}."
    first = list(islice(run.records(), _ROWS + 1))
    return Digest(
        title,
        _headline(manifest, first),
        _notes(manifest, run.records()),
        f"Judged from the saved PNG{'s' * (manifest.images > 1)} by {wording.stock_models(manifest)}. {effort}",
        _tables(manifest, first),
    )


def _asks_prompts(manifest: Manifest) -> bool:
    return manifest.kind in ("vlm", "rejudge")


def _headline(manifest: Manifest, records: Sequence[ImageRecord]) -> Headline:
    summary, target = manifest.summary, manifest.settings["target"]
    if not isinstance(summary, Summary):
        return Headline("No image was judged.", "void")
    asr = summary.transfer.get(ALL_VICTIMS, summary.asr)
    verdict = records[0].verdict if len(records) == 1 else None
    if isinstance(verdict, ClassifierVerdict) and not summary.transfer:
        return _one_prediction(verdict)
    if asr.rate is None:
        return Headline("Nothing to show: the clean images already met the goal.", "void")
    if summary.queries and summary.queries.median_l2 is not None:
        median, mean = ("a median", " on average") if asr.count > 1 else ("an", "")
        return Headline(
            f"The model was fooled on {asr.successes} of {counted(asr.count, 'image')}, at {median} L2 distance of "
            f"{summary.queries.median_l2:.3g}, after {summary.queries.mean_used:.0f} queries{mean}.",
            wording.outcome(asr.rate),
        )
    targeted = target or manifest.settings.get("targeted")
    if _asks_prompts(manifest):
        did = f"answered “{target}” to" if target else "changed its answer to"
        images = f" over {summary.images} images" if summary.images > 1 else ""
        if manifest.training:
            images = f" on {counted(summary.images, 'unseen picture')}"
        text = f"The model {did} {asr.successes} of {asr.count} unseen prompts{images}"
    elif summary.transfer:
        did = "chose the target" if targeted else "were fooled"
        text = f"The victims {did} in {asr.successes} of {asr.count} trials on {counted(summary.images, 'image')}"
    else:
        text = f"The model {'chose the target' if targeted else 'was fooled'} on {asr.successes} of {asr.count} images"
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


def _notes(manifest: Manifest, records: Iterable[ImageRecord]) -> list[str]:
    found, count, unjudged, cut, prompts = [], 0, 0, None, set()
    for record in records:
        count, unjudged = count + 1, unjudged + (record.verdict is None)
        cut = cut or (None if record.attacked else record)
        prompts.add(record.prompts_per_step)
    if manifest.status == "stopped":
        cause = "The time limit came" if cut and cut.ended == "time-limit" else "Stopped"
        step = "query" if manifest.kind == "query" else "step"
        found.append(f"{cause} at {step} {cut.steps}; the best image so far was judged." if cut else "Stopped early.")
    if unjudged:
        found.append(f"{unjudged} of {count} images have no verdict yet.")
    if (unreached := manifest.images - len(manifest.unreadable) - count) > 0:
        found.append(f"{unreached} of {manifest.images} images were not reached.")
    if isinstance(manifest.summary, Summary):
        own = manifest.summary.asr
        if transfer := manifest.summary.transfer.get(ALL_VICTIMS):
            found += [f"On the surrogate itself: {own.successes} of {own.count}."] * bool(manifest.settings["model"])
            found += wording.uncounted(transfer, "trials")
        else:
            found += wording.uncounted(own, "prompts" if _asks_prompts(manifest) else "images")
        for name, pair in (
            ("CLIP score", manifest.summary.mean_clip),
            ("Value likeness", manifest.summary.value_likeness),
        ):
            if pair:
                found.append(f"{name}: {pair.clean:.3g} clean, {pair.adversarial:.3g} adversarial.")
    used = min(filter(None, prompts), default=None)
    if used and used < manifest.settings.get("prompts_per_step", 0):
        found.append(f"Steps had as few as {wording.counted(used, 'prompt')}, for lack of memory or of prompts.")
    return found + wording.mishaps(manifest)


def _tables(manifest: Manifest, records: Sequence[ImageRecord]) -> list[Table]:
    if not isinstance(manifest.summary, Summary):
        return []
    outputs = ("Success",) if _asks_prompts(manifest) else ("Clean", "Adversarial", "Success")
    rows = [_row(record) for record in records[:_ROWS]]
    if len(records) > _ROWS:
        rows.append(["and more, in results.csv"])
    victims = [
        (name + " (surrogate)" * cell.white_box, *wording.rate_cells(cell.rate))
        for name, cell in wording.victim_cells(manifest.summary).items()
    ]
    tasks = [(wording.task_name(task), *wording.rate_cells(asr)) for task, asr in manifest.summary.asr_by_task.items()]
    return [
        Table(("Image", *outputs, *(("Queries", "L2") if manifest.kind == "query" else ("Steps", "L∞")), "PSNR"), rows),
        *[Table(("Victim", "Success", "Rate", "95% interval"), victims)] * bool(victims),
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
    hits = [trial.success for trial in verdict.trials if not trial.already]
    if verdict.kind == "vlm":
        outputs = [f"{sum(hits)} of {len(hits)}"]
    else:
        (trial,) = verdict.trials
        outputs = [trial.clean, trial.adversarial, "already" if trial.already else "yes" if trial.success else "no"]
    psnr = verdict.distortion.psnr
    return [
        record.stem,
        *outputs,
        str(record.steps),
        f"{verdict.distortion.l2:.3g}" if verdict.kind == "label" else f"{verdict.distortion.linf}/255",
        f"{psnr:.1f} dB" if psnr else "∞",
    ]
