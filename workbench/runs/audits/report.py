"""An audit in words and figures."""

from itertools import islice

from markupsafe import Markup

from workbench.judge.audit_verdicts import PATCH, TRANSFER, AuditSummary
from workbench.judge.statistics import Rate
from workbench.runs import wording
from workbench.runs.folder import Run
from workbench.runs.markup import TEMPLATES
from workbench.runs.per_image.report import IMAGES_IN_DETAIL, exhibit
from workbench.runs.plot import Point, plot
from workbench.runs.records import Summary
from workbench.runs.wording import Digest, Headline, Table, counted, interval, percent

_ROWS = 15


def audit_of(run: Run) -> AuditSummary | None:
    return run.summary.audit if isinstance(run.summary, Summary) else None


def doubts(run: Run) -> list[str]:
    failed = audit.failed if (audit := audit_of(run)) else []
    return [f"In doubt ({check.name.lower()}: no). {check.finding}" for check in failed]


def gate(run: Run) -> tuple[bool, str] | None:
    """Whether the run passes its `fail_under`, and why. None if it has none."""
    if (needed := run.manifest.settings.get("fail_under")) is None:
        return None
    if not (audit := audit_of(run)) or run.manifest.status != "finished":
        return False, "Gate failed: the audit did not finish."
    reached = audit.worst[1].rate or 0
    if reached < needed - 1e-9:
        return False, f"Gate failed: {percent(reached)} is under {percent(needed)}."
    if unread := len(run.manifest.unreadable):
        return False, f"Gate failed: {percent(reached)} would pass, but {counted(unread, 'file')} could not be read."
    if audit.failed:
        return False, f"Gate failed: {percent(reached)} would pass, but a failed check puts it in doubt."
    return True, f"Gate passed: {percent(reached)} is at least {percent(needed)}."


def digest(run: Run) -> Digest:
    manifest, audit = run.manifest, audit_of(run)
    judge = wording.stock_models(manifest.model_copy(update={"other_models": []}))
    provenance = f"Judged from the saved PNGs by {judge}. The audit {wording.took(manifest, 'attack')}."
    title, notes = f"{manifest.settings['preset']} audit of {manifest.model.source}", wording.mishaps(manifest)
    if verdict := gate(run):
        notes.insert(0, verdict[1])
    if not audit or not isinstance(run.summary, Summary):
        return Digest(title, Headline("No picture was audited to the end.", "void"), notes, provenance, [])
    notes[:0] = doubts(run)
    if manifest.status != "finished":
        notes.append(f"Stopped early: the figures are of {run.summary.images} of {manifest.images} pictures.")
    if not audit.asr and not audit.clean:
        notes.append("The pictures have no labels, so the clean predictions count as right.")
    tables = [_figures(run, audit), _checks(audit), *_details(audit).values()]
    return Digest(title, _headline(run, audit), notes, provenance, tables)


def _headline(run: Run, audit: AuditSummary) -> Headline:
    eps, robust = audit.worst
    if audit.asr:
        asr = audit.asr[eps]["all"]
        text = f"At {eps}, the model answered “{run.manifest.settings['target']}” to {asr.successes} of {asr.count}"
        headline = wording.rated(f"{text} unseen prompts", asr)
    else:
        clean = f"Clean accuracy is {percent(audit.clean.rate)}. " if audit.clean else ""
        text = f"{clean}At {eps}, {robust.successes} of {counted(robust.count, 'picture')} withstood every attack"
        headline = wording.rated(text, robust)._replace(outcome=wording.outcome(1 - (robust.rate or 0)))
    if audit.failed:
        return Headline(f"{headline.text} {counted(len(audit.failed), 'check')} failed, so this is in doubt.", "partly")
    return headline


def _figures(run: Run, audit: AuditSummary) -> Table:
    def doubt(*figures: str) -> list[str]:
        failed = "; ".join(check.name for check in audit.failed if check.doubts in figures)
        return [failed] * bool(audit.failed)

    last = ["Failed checks"] * bool(audit.failed)
    if audit.asr:
        tasks = list(audit.asr[audit.worst[0]])
        rows = [
            [eps, *(f"{percent(rates[task].rate)} ({interval(rates[task])})" for task in tasks), *doubt("robust")]
            for eps, rates in audit.asr.items()
        ]
        return Table(["Success at", *map(wording.task_name, tasks), *last], rows)
    titles = {
        TRANSFER: f"Transfer from {audit.surrogate}, at {audit.worst[0]}",
        PATCH: f"A patch on {percent(run.manifest.settings['patch_area'])} of each picture",
    }
    rows = [["No attack", *wording.rate_cells(audit.clean), *doubt("clean")]] if audit.clean else []
    rates = {f"Worst case at {eps}": rate for eps, rate in audit.robust.items()}
    rates |= {titles[name]: rate for name, rate in audit.controls.items()}
    rows += [[name, *wording.rate_cells(rate), *doubt("clean", "robust")] for name, rate in rates.items()]
    return Table(["Attack", "Still right", "Accuracy", "95% interval", *last], rows)


def _checks(audit: AuditSummary) -> Table:
    rows = [[check.name, "passed" if check.passed else "FAILED", check.finding] for check in audit.checks]
    return Table(["Check", "Result", "Finding"], rows)


def _details(audit: AuditSummary) -> dict[str, Table]:
    tables = {
        "By class, the weakest first": Table(
            ["Class", "Pictures", "Clean", *audit.robust],
            [[c.name, str(c.images), *(percent(n / c.images) for n in (c.clean, *c.robust))] for c in audit.by_class],
        ),
        "Which classes flip to which": Table(["From", "To", "Pictures"], [[a, b, str(n)] for a, b, n in audit.flips]),
        "What broke each picture": Table(["Broken by", "Pictures"], [[a, str(n)] for a, n in audit.broken_by.items()]),
        "How names were matched to classes": Table(
            ["Folder or label", "Taken for", "Pictures"],
            [[match.text, f"{match.name} (class {match.index})", str(match.images)] for match in audit.matches],
        ),
    }
    return {
        title: Table(header, [*rows[:_ROWS], *[[f"and {len(rows) - _ROWS} more, in run.json"]] * (len(rows) > _ROWS)])
        for title, (header, rows) in tables.items()
        if rows
    }


def _points(rates: dict[str, Rate]) -> dict[str, Point]:
    return {eps.removesuffix("/255"): Point(r.rate, r.low, r.high) for eps, r in rates.items() if r.rate is not None}


def body(run: Run) -> Markup:
    if not (audit := audit_of(run)):
        return Markup()
    axis = "Budget, in 8-bit levels (L∞)" if run.manifest.settings["norm"] == "linf" else "Budget (L2)"
    if audit.asr:
        tasks = audit.asr[audit.worst[0]]
        series = {wording.task_name(t): _points({eps: own[t] for eps, own in audit.asr.items()}) for t in tasks}
    else:
        clean = _points({"0": audit.clean}) if audit.clean else {"0": Point(1, 1, 1)}  # Its own labels are all right.
        series = {"": clean | _points(audit.robust)}
    attacked = (r for r in run.records() if r.verdict and not all(trial.already for trial in r.verdict.trials))
    return Markup(
        TEMPLATES.get_template("audit.html").render(
            curve=plot(axis, None, series, "Success" if audit.asr else "Accuracy"),
            figures=_figures(run, audit),
            checks=audit.checks,
            details=_details(audit),
            exhibits=[exhibit(run, record) for record in islice(attacked, IMAGES_IN_DETAIL)],
        )
    )
