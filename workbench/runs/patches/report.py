"""A patch's run in words and figures."""

from markupsafe import Markup

from workbench.images import png_bytes, read_image
from workbench.runs import wording
from workbench.runs.folder import Run
from workbench.runs.markup import TEMPLATES, Figure
from workbench.runs.records import Manifest, PatchSummary
from workbench.runs.reproduce import classifier_snippet
from workbench.runs.wording import Digest, Headline, Table, counted, percent

_FEW_PICTURES = 10


def digest(run: Run) -> Digest:
    manifest, summary = run.manifest, run.summary
    title = f"{manifest.settings['preset']} patch on {', '.join(model.source for model in manifest.models)}"
    effort = (
        f"Training {wording.took(manifest, 'attack')}" if manifest.training else f"It {wording.took(manifest, 'judge')}"
    )
    camera = ", under simulated print and camera effects," if manifest.settings["camera"] else ""
    provenance = f"Judged from the saved patch{camera} by {wording.stock_models(manifest)}. {effort}."
    if not isinstance(summary, PatchSummary):
        return Digest(title, Headline("No picture was judged.", "void"), wording.mishaps(manifest), provenance, [])
    rows = [
        (model.source, *wording.rate_cells(result.asr), percent(result.control.rate))
        for model, result in zip(manifest.models, summary.by_model, strict=True)
    ]
    tables = [Table(("Model", "Success", "Rate", "95% interval", "Noise patch"), rows)]
    for name, unit, sweep in (("Size", " px", "by_size"), ("Angle", "°", "by_angle")):
        sweeps = [getattr(result, sweep) for result in summary.by_model]
        if keys := sorted({key for rates in sweeps for key in rates}):
            cells = [[percent(rates[key].rate) if key in rates else "–" for key in keys] for rates in sweeps]
            rows_ = [[model.source, *row] for model, row in zip(manifest.models, cells, strict=True)]
            tables.append(Table((name, *(f"{key}{unit}" for key in keys)), rows_))
    return Digest(title, _headline(manifest, summary), _notes(manifest, summary), provenance, tables)


def _headline(manifest: Manifest, summary: PatchSummary) -> Headline:
    asr, target = summary.asr, summary.by_model[0].target_name
    if not asr.count:
        return Headline(f"Nothing to show: every clean picture was “{target}” already.", "void")
    who = "The models" if manifest.other_models else "The model"
    pictures = counted(summary.images, "unseen picture" if manifest.training else "picture")
    return wording.rated(f"{who} chose “{target}” in {asr.successes} of {asr.count} placements on {pictures}", asr)


def _notes(manifest: Manifest, summary: PatchSummary) -> list[str]:
    found = [f"A patch of noise, in the same places: {percent(summary.control.rate)}."] * bool(summary.asr.count)
    if summary.images < _FEW_PICTURES:
        found.append(
            f"The figure holds for {counted(summary.images, 'picture')} only. Test on a folder to learn how it carries."
        )
    if training := manifest.training:
        cause = {"stopped": "Stopped", "time-limit": "The time limit came", "success": "Training stopped early"}
        if training.ended in cause:
            found.append(
                f"{cause[training.ended]} at step {training.steps}; the best patch, of step {training.best_step}, "
                "was judged."
            )
    if summary.seen:
        found.append(f"Left out: {counted(summary.seen, 'picture')} that the patch was trained on.")
    if manifest.status == "stopped" and summary.images < manifest.images:
        found.append(f"Stopped after {summary.images} of {manifest.images} pictures.")
    return found + wording.uncounted(summary.asr, "placements") + wording.mishaps(manifest)


def body(run: Run) -> Markup:
    summary = run.summary
    if not isinstance(summary, PatchSummary):
        return Markup()
    files = [f"examples/{example.name}.png" for example in summary.examples]
    examples = [
        Figure(read_image(run.folder / file), example.trial.adversarial, f"was {example.trial.clean}")
        for file, example in zip(files, summary.examples, strict=True)
    ]
    return Markup(
        TEMPLATES.get_template("patch.html").render(
            manifest=run.manifest,
            summary=summary,
            patch=png_bytes(read_image(run.patch, 512, keep_alpha=True)),
            examples=examples,
            snippet=classifier_snippet(run.manifest.model, True, files[0]) if files else None,
        )
    )
