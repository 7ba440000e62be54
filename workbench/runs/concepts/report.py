"""What there is to show of a concept attack, in the report and on the page."""

from markupsafe import Markup

from workbench.images import read_image
from workbench.judge.concept_verdicts import BASELINE, MAIN, OPPOSITE
from workbench.judge.verdicts import ConceptVerdict
from workbench.runs.concepts import figures
from workbench.runs.concepts.wording import concept_of, controls, digest, entanglement, sigma
from workbench.runs.folder import Run
from workbench.runs.markup import TEMPLATES, Figure
from workbench.runs.per_image.figures import amplified
from workbench.runs.records import ConceptSummary

__all__ = ["body", "digest"]


def body(run: Run) -> Markup:
    if not (found := concept_of(run)):
        return Markup()
    examples = {
        side: [file.read_bytes() for file in sorted((run.folder / "examples").glob(f"{side}-*.jpg"))]
        for side in ("with", "without")
    }
    featured = next(((stem, v) for stem, v in run.verdicts() if isinstance(v, ConceptVerdict) and v.detail), None)
    return Markup(
        TEMPLATES.get_template("concept.html").render(
            found=found,
            controls=controls(found),
            entanglement=entanglement(found),
            examples=examples,
            tests=_tests(run, found, *featured) if featured else {},
            path=figures.path(found, featured[1].detail) if featured and featured[1].detail else None,
            drift=figures.drift(found, run.manifest.settings["layer"]),
        )
    )


def _tests(run: Run, found: ConceptSummary, stem: str, verdict: ConceptVerdict) -> dict[str, list[Figure]]:
    """The paper's four visual tests, and the heat maps."""
    clean, detail = read_image(run.clean(stem)), verdict.detail
    assert detail
    images = {arm: read_image(run.adversarial(stem) if arm == MAIN else run.arm(arm, stem)) for arm in verdict.arms}
    titles = {arm: found.arms[arm].title for arm in images}

    def shown(arm: str) -> Figure:
        own = verdict.arms[arm]
        return Figure(images[arm], titles[arm], f"“{own.trial.adversarial}”, {sigma(own.shifts.independent)}")

    def difference(arm: str) -> Figure:
        return amplified(clean, images[arm], titles[arm])._replace(caption="The change, amplified")

    rivals = [arm for arm in images if arm not in (BASELINE, OPPOSITE)]
    tests = {
        "The original beside BIM and the concept attack": [
            Figure(clean, "Clean", f"“{verdict.trials[0].clean}”"),
            *(draw(arm) for draw in (shown, difference) for arm in (BASELINE, MAIN)),
        ],
        "Where the perturbation lies": [
            figures.where(clean, images[arm], detail, titles[arm]) for arm in (BASELINE, MAIN)
        ],
        "Adding against suppressing": [draw(arm) for arm in (MAIN, OPPOSITE) for draw in (shown, difference)]
        if OPPOSITE in images
        else [],
        "One concept against another": [difference(arm) for arm in rivals] * (len(rivals) > 1),
        "Where the model sees the concept": [
            figures.heat(clean, detail.heat_before, detail, "Before"),
            figures.heat(images[MAIN], detail.heat_after, detail, "After"),
            figures.flow(images[MAIN], detail),
        ],
    }
    return {title: own for title, own in tests.items() if own}
