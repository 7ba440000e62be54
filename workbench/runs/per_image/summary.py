"""Verdicts, summed up. They pass one at a time, and only their outcomes are kept."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from statistics import fmean
from typing import NamedTuple

from workbench.judge.statistics import Rate, success_rate
from workbench.judge.verdicts import ClassifierVerdict, Distortion, Pair, Trial, Verdict, VlmVerdict
from workbench.runs.records import StepRates, Summary, VictimRate

ALL_VICTIMS = "All victims"


class Mark(NamedTuple):
    success: bool
    already: bool
    group: str | None
    """The prompt's task, or the victim."""


_mark = cache(Mark)


def _marks(trials: Iterable[Trial]) -> list[Mark]:
    return [_mark(t.success, t.already, getattr(t, "victim", t.task)) for t in trials]


class Tally:
    """All trials on one picture stay together, whichever run made them, because the intervals resample pictures."""

    def __init__(self, verdicts: Iterable[tuple[str, Verdict]]) -> None:
        self._own: list[tuple[str, list[Mark], dict[int, list[Mark]]]] = []
        self._others: dict[str, list[Mark]] = defaultdict(list)
        self._victims: dict[str, tuple[str, bool]] = {}
        self._distortions: list[Distortion] = []
        self._scores: list[Pair] = []
        for picture, verdict in verdicts:
            steps = verdict.by_step if isinstance(verdict, VlmVerdict) else {}
            self._own.append((picture, _marks(verdict.trials), {step: _marks(own) for step, own in steps.items()}))
            self._distortions.append(verdict.distortion)
            if isinstance(verdict, VlmVerdict) and verdict.clip:
                self._scores.append(verdict.clip)
            if isinstance(verdict, ClassifierVerdict) and verdict.victims:
                self._others[picture] += _marks(verdict.victims)
                self._victims |= {trial.victim: (trial.family, trial.white_box) for trial in verdict.victims}

    def pictures(self, step: int | None = None) -> dict[str, list[Mark]]:
        """On the model that was attacked. An image that stopped before this step counts as it ended."""
        found: dict[str, list[Mark]] = defaultdict(list)
        for picture, marks, by_step in self._own:
            found[picture] += marks if step is None else by_step.get(step, marks)
        return found

    def pictures_on(self, column: str) -> dict[str, list[Mark]]:
        """On a victim, or on one of the groups of victims."""
        names = self._groups().get(column, [column])
        return {picture: [m for m in marks if m.group in names] for picture, marks in self._others.items()}

    def _groups(self) -> dict[str, list[str]]:
        families = {name: family for name, (family, white_box) in self._victims.items() if not white_box}
        groups = {f"{kind}s": [name for name in families if families[name] == kind] for kind in ("CNN", "ViT")}
        return {group: names for group, names in (groups | {ALL_VICTIMS: list(families)}).items() if names}

    def _rates(self, step: int | None) -> StepRates:
        pictures = self.pictures(step).values()
        tasks = dict.fromkeys(mark.group for marks in pictures for mark in marks if mark.group)
        return StepRates(
            asr=success_rate(pictures),
            asr_by_task={
                task: success_rate([m for m in marks if m.group == task] for marks in pictures) for task in tasks
            },
        )

    def _rate_on(self, column: str) -> Rate:
        return success_rate(self.pictures_on(column).values())

    def _mean(self, measure: Callable[[Distortion], float | None]) -> float | None:
        known = [value for value in map(measure, self._distortions) if value is not None]
        return fmean(known) if known else None

    def summary(self) -> Summary | None:
        if not self._own:
            return None
        scores = self._scores
        return Summary(
            images=len(self._own),
            **dict(self._rates(None)),
            max_linf=max(d.linf for d in self._distortions),
            mean_l2=fmean(d.l2 for d in self._distortions),
            mean_psnr=self._mean(lambda d: d.psnr),
            mean_ssim=self._mean(lambda d: d.ssim),
            mean_clip=Pair(clean=fmean(s.clean for s in scores), adversarial=fmean(s.adversarial for s in scores))
            if scores
            else None,
            by_step={step: self._rates(step) for step in sorted({s for *_, steps in self._own for s in steps})},
            victims={
                name: VictimRate(family=family, white_box=white_box, asr=self._rate_on(name))
                for name, (family, white_box) in self._victims.items()
            },
            transfer={group: self._rate_on(group) for group in self._groups()},
        )
