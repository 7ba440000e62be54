"""From the verdicts of a classifier's audit to its figures. Each comes from the saved files."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence

from workbench.attacks import amounts
from workbench.attacks.settings import AuditSettings
from workbench.judge.audit_verdicts import AuditSummary, Check, ClassResult
from workbench.judge.checks import check_budgets, check_labels, check_latecomers
from workbench.judge.statistics import proportion
from workbench.judge.verdicts import ClassifierVerdict, Distortion
from workbench.runs.records import ImageRecord

_MOST_FLIPS = 100


def is_within(distortion: Distortion, eps: str, norm: str) -> bool:
    return (distortion.linf if norm == "linf" else 255 * distortion.l2) <= amounts.parse(eps, norm) * (1 + 1e-6)


def summarise(
    records: Iterable[ImageRecord],
    settings: AuditSettings,
    names: Sequence[str],
    probed: Sequence[Check],
    tried: Container[str],
) -> AuditSummary:
    budgets, classes, pairs = settings.budgets(), dict[int, ClassResult](), []
    flips, broken_by, withstood = Counter[tuple[str, str]](), Counter[str](), Counter[str]()
    over, has_labels = 0, False
    for record in records:
        if not isinstance(verdict := record.verdict, ClassifierVerdict):
            continue
        (trial,), label = verdict.trials, verdict.label.index
        pairs.append((label, verdict.clean.top[0].index))
        has_labels |= verdict.labelled
        over += not is_within(verdict.distortion, record.eps or budgets[-1], settings.norm)
        own = classes.setdefault(label, ClassResult(name=names[label], images=0, clean=0, robust=[0] * len(budgets)))
        own.images += 1
        if trial.already:
            continue
        own.clean += 1
        for place, eps in enumerate(budgets):
            own.robust[place] += not (trial.success and is_within(verdict.distortion, eps, settings.norm))
        for name, control in verdict.controls.items():
            withstood[name] += not control.success
        if trial.success:
            flips[trial.clean, trial.adversarial] += 1
            broken_by[record.attack or "chance"] += 1
    count, right = len(pairs), sum(own.clean for own in classes.values())
    return AuditSummary(
        clean=proportion(right, count) if has_labels else None,
        robust={
            eps: proportion(sum(own.robust[place] for own in classes.values()), count)
            for place, eps in enumerate(budgets)
        },
        controls={name: proportion(held, count) for name, held in sorted(withstood.items(), reverse=True)},
        by_class=sorted(classes.values(), key=lambda own: (sum(own.robust) / own.images, -own.images, own.name)),
        flips=[(*pair, times) for pair, times in flips.most_common(_MOST_FLIPS)],
        broken_by=dict(broken_by.most_common()),
        checks=[
            *([check_labels(pairs, names)] if has_labels else []),
            *probed,
            check_budgets(over, count),
            *check_latecomers(broken_by, right, tried),
        ],
    )
