"""What moved, in words. The verdict is computed from the controls, and claims no more than they show."""

from workbench.judge.concept_verdicts import BASELINE, MAIN, OPPOSITE
from workbench.runs import wording
from workbench.runs.folder import Run
from workbench.runs.per_image import wording as per_image
from workbench.runs.records import ConceptSummary, Summary
from workbench.runs.wording import Digest, Headline, Table, percent

_NOTICEABLE = 1
"""In spreads."""
_CLEARLY = 2
"""One shift stands out from another when it is this many times as large."""
_LOCAL = 0.5
"""The share of the way from an even spread to all on the object."""


def concept_of(run: Run) -> ConceptSummary | None:
    return run.summary.concept if isinstance(run.summary, Summary) else None


def digest(run: Run) -> Digest:
    words, settings = per_image.digest(run), run.manifest.settings
    if not (found := concept_of(run)):
        return words
    sign = 1 if settings["direction"] == "add" else -1
    return words._replace(
        title=f"{found.arms[MAIN].title} at {settings['layer']} of {run.manifest.model.source}",
        headline=verdict(found, sign),
        notes=[*_findings(found, sign, settings["confine"]), *words.notes],
        tables=[controls(found), *entanglement(found)],
    )


def sigma(shift: float) -> str:
    return f"{shift:+.1f}σ".replace("-", "−")


def verdict(found: ConceptSummary, sign: int) -> Headline:
    own, bim = found.arms[MAIN].shifts, found.arms[BASELINE].shifts
    name, attacked, independent = f"“{found.name}”", sigma(own.attacked), sigma(own.independent)
    moved = sign * own.independent
    if sign * own.attacked <= -_NOTICEABLE:
        return Headline(f"It moved the other way: {name} shifted by {attacked}. Try a larger weight.", "resisted")
    if sign * own.attacked < _NOTICEABLE:
        return Headline(f"Nothing moved: the score for {name} shifted by {attacked} on the attacked probe.", "resisted")
    if moved < max(_NOTICEABLE, sign * own.attacked / _CLEARLY):
        text = f"Only the probe was fooled: {name} shifted by {attacked} on it, but {independent} on independent ones."
    elif moved < _CLEARLY * own.random:
        text = (
            f"The layer was disturbed at large: {name} shifted by {independent} on independent probes, "
            f"but random directions shifted by {own.random:.1f}σ."
        )
    elif moved < _CLEARLY * sign * bim.independent:
        nearly = "nearly " * (moved > sign * bim.independent)
        text = (
            f"BIM does {nearly}as much: {name} shifted by {independent} on independent probes, "
            f"and by {sigma(bim.independent)} with no concept in the loss."
        )
    elif along := [
        f"{other} {sigma(shift)}"
        for other, shift in own.by_concept.items()
        if other != found.name and _CLEARLY * abs(shift) > abs(own.attacked)
    ]:
        text = (
            f"The probes moved, but not for {name} alone: {independent} on independent ones (BIM: "
            f"{sigma(bim.independent)}), and over half as far for {', '.join(along)}."
        )
    else:
        return Headline(
            f"The model's own {name} direction moved: {independent} on independent probes, against "
            f"{sigma(bim.independent)} under BIM and {own.random:.1f}σ along random directions.",
            "fooled",
        )
    return Headline(text, "partly")


def _findings(found: ConceptSummary, sign: int, confined: bool) -> list[str]:
    own, notes = found.arms[MAIN].shifts, []
    if sign * own.attacked >= _NOTICEABLE:
        notes.append("That is a change inside the model. It is no evidence that a person would see the concept change.")
    if own.on_object is not None and found.object_area is not None:
        local = own.on_object - found.object_area > _LOCAL * (1 - found.object_area)
        how = "was confined to the object" if confined else "is local" if local else "is not local"
        notes.append(
            f"The perturbation {how}: {percent(own.on_object)} of it lies on the object, "
            f"which fills {percent(found.object_area)} of the view."
        )
    return [*notes, "σ is the spread of ordinary clean pictures' scores."]


def controls(found: ConceptSummary) -> Table:
    rows = [
        [
            arm.title,
            sigma(arm.shifts.attacked),
            sigma(arm.shifts.independent),
            f"{arm.shifts.random:.1f}σ",
            wording.rate_cells(arm.asr)[0],
            percent(arm.shifts.on_object),
            f"{arm.l2:.1f}",
            str(arm.images),
        ]
        for name, arm in found.arms.items()
        if name in (MAIN, BASELINE, OPPOSITE)
    ]
    header = "Attack", "Attacked probe", "Independent probes", "Random directions", "Class fooled", "On the object"
    return Table([*header, "L2", "Images"], rows)


def entanglement(found: ConceptSummary) -> list[Table]:
    names = list(found.cosines)
    if len(names) < 2:
        return []
    shifts = [
        [arm.title, *(sigma(arm.shifts.by_concept[name]) for name in names), str(arm.images)]
        for name, arm in found.arms.items()
        if name != OPPOSITE
    ]
    cosines = [[name, *(f"{cosine:.2f}" for cosine in row.values())] for name, row in found.cosines.items()]
    return [Table(["Shift of", *names, "Images"], shifts), Table(["Cosine", *names], cosines)]
