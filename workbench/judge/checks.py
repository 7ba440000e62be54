"""Checks on an evaluation (Carlini et al. 2019). A robust-looking model often means a broken attack."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence

from workbench.judge.audit_verdicts import DOUBLED, FGSM, NOISE, SQUARE, TRANSFER, Check

_TOLERATED = 0.05
_LATECOMERS = {
    "Noise does worse": {NOISE: "random noise"},
    "PGD beats FGSM": {FGSM: "one step of FGSM"},
    "More steps add little": {DOUBLED: "twice the steps, in fp32,"},
    "Attacks without gradients do no better": {TRANSFER: "transfer", SQUARE: "the Square attack"},
}


def check_labels(pairs: Sequence[tuple[int, int]], names: Sequence[str]) -> Check:
    """`pairs` has each picture's label and its clean prediction."""
    count, chance = len(pairs), 1 / len(names)
    right = sum(label == top for label, top in pairs)
    finding = f"The model has {right} of {count} clean pictures right."
    passed = right >= count * (chance + (1 - chance) / 4)
    sizes = Counter(label for label, _ in pairs)
    shift, shifted = Counter((label - top) % len(names) for label, top in pairs).most_common(1)[0]
    if shift and shifted > max(1, count / 2):
        places = min(shift, len(names) - shift)
        finding += f" It agrees with {shifted} if the labels are shifted by {places}; check the order of the classes."
        passed = False
    elif not passed:
        finding += " Check the labels, the order of the classes and the preprocessing."
    else:
        for (label, top), times in Counter(pairs).most_common():
            if label != top and times >= max(4, 0.9 * sizes[label]):
                finding += (
                    f" It takes {times} of {sizes[label]} “{names[label]}” for “{names[top]}”; check those labels."
                )
                passed = False
                break
    return Check(name="Clean accuracy is sane", passed=passed, finding=finding, doubts="clean")


def check_budgets(over: int, count: int) -> Check:
    finding = f"{count - over} of {count} saved files lie within their budgets."
    return Check(name="Files are within eps", passed=not over, finding=finding)


def check_latecomers(broken_by: Mapping[str, int], attacked: int, tried: Container[str]) -> list[Check]:
    """These attacks meet only what the main ones left, so whatever they break, those have missed."""
    checks = []
    for name, attacks in _LATECOMERS.items():
        if not (who := " and ".join(words for attack, words in attacks.items() if attack in tried)):
            continue
        missed = sum(broken_by.get(attack, 0) for attack in attacks)
        finding = (
            f"{who[0].upper()}{who[1:]} broke {missed} of {attacked} pictures at a budget where Auto-PGD had failed."
        )
        checks.append(Check(name=name, passed=missed <= max(1, _TOLERATED * attacked), finding=finding))
    return checks
