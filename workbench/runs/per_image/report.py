"""What there is to show of a run's adversarial images, in the report and on the page."""

from dataclasses import dataclass
from itertools import islice

from markupsafe import Markup

from workbench.images import read_image
from workbench.judge.verdicts import ClassifierVerdict, Verdict
from workbench.runs.folder import Run
from workbench.runs.markup import TEMPLATES, Figure, parts
from workbench.runs.per_image.figures import attention_figure, perturbation_figures
from workbench.runs.per_image.wording import digest, step_tables
from workbench.runs.plot import curve
from workbench.runs.records import ImageRecord, Summary
from workbench.runs.reproduce import snippet
from workbench.runs.wording import Matrix, victim_cells

__all__ = ["IMAGES_IN_DETAIL", "Exhibit", "body", "digest", "exhibit", "overview"]

IMAGES_IN_DETAIL = 4


@dataclass(frozen=True)
class Exhibit:
    """One judged image, with everything there is to show about it."""

    record: ImageRecord
    verdict: Verdict
    pair: list[Figure]
    perturbation: list[Figure]
    attention: list[Figure]


def exhibit(run: Run, record: ImageRecord) -> Exhibit:
    verdict = record.verdict
    assert verdict is not None
    clean, adversarial = read_image(run.clean(record.stem)), read_image(run.adversarial(record.stem))
    attention = []
    if isinstance(verdict, ClassifierVerdict):
        attention = [
            attention_figure(clean, verdict.clean, verdict.window, "Clean"),
            attention_figure(adversarial, verdict.adversarial, verdict.window, "Adversarial"),
        ]
    return Exhibit(
        record,
        verdict,
        [Figure(clean, "Clean"), Figure(adversarial, "Adversarial", "A lossy preview; use the PNG.")],
        perturbation_figures(clean, adversarial) + reference_figures(run),
        [figure for figure in attention if figure],
    )


def reference_figures(run: Run) -> list[Figure]:
    file = run.folder / "reference.png"
    return [Figure(read_image(file), "Reference", "What the attack steered towards.")] if file.exists() else []


def overview(run: Run) -> Markup:
    """The heat map of the victims, or the plot of distance against queries."""
    if not isinstance(summary := run.summary, Summary):
        return Markup()
    if summary.queries and summary.queries.curve:
        svg = curve("Queries", "Median L2 distance" if summary.asr.count > 1 else "L2 distance", summary.queries.curve)
        return Markup(parts.plot(svg, "L2 distance by queries"))
    cells = victim_cells(summary)
    matrix = Matrix("Surrogate", list(cells), {run.manifest.settings["model"] or "–": cells})
    return Markup(parts.heat(matrix) if cells else "")


def body(run: Run) -> Markup:
    exhibits = [exhibit(run, record) for record in islice(run.records(), IMAGES_IN_DETAIL) if record.verdict]
    code = None
    if exhibits:
        code = snippet(run.manifest, exhibits[0].verdict, f"adversarial/{exhibits[0].record.stem}.png")
    return Markup(
        TEMPLATES.get_template("per_image.html").render(
            summary=run.summary,
            overview=overview(run),
            tables=step_tables(run.summary),
            exhibits=exhibits,
            snippet=code,
        )
    )
