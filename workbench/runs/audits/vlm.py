"""The audit of a vision-language model: a run at each budget, and one of noise. The largest's images are its own."""

import shutil
from collections.abc import Generator
from dataclasses import replace
from itertools import pairwise
from typing import Self

from workbench.attacks.presets import resolve
from workbench.attacks.settings import AuditSettings, VlmSettings
from workbench.events import Notice, Progress, Status
from workbench.judge.audit_verdicts import NOISE, AuditSummary, Check
from workbench.judge.checks import check_budgets
from workbench.judge.statistics import Rate
from workbench.models.device import Hardware
from workbench.models.loading import load_vlm
from workbench.models.vlm import Vlm
from workbench.runs.audits.summary import is_within
from workbench.runs.folder import Run
from workbench.runs.per_image.work import ImagesWork
from workbench.runs.records import Summary
from workbench.runs.sweeps.plan import Cell
from workbench.runs.wording import duration, percent
from workbench.runs.work import Watch
from workbench.samples import Sample

_SHARED = {"images", "model", "target", "norm", "seed", "fit", "defence", "device", "max_side", "precision"}
_ONLY_NOISE = {"start": "noise", "steps": 1, "relative_step": 1e-9, "keep": "last", "early_stop": False}


def _cells(settings: AuditSettings) -> dict[str, VlmSettings]:
    shared, budgets = settings.model_dump(include=_SHARED, exclude_none=True), settings.budgets(of_a_vlm=True)
    cells = {eps: resolve(VlmSettings, shared | {"eps": eps, "steps": settings.vlm_steps}) for eps in reversed(budgets)}
    return cells | {NOISE: resolve(VlmSettings, shared | _ONLY_NOISE | {"eps": budgets[-1]})}


class VlmAudit(ImagesWork):
    def __init__(self, settings: AuditSettings, model: Vlm, samples: list[Sample]) -> None:
        super().__init__([model], samples, None, self._attack, lambda _: iter(()))
        self._settings, self._cells = settings, _cells(settings)
        self._runs: dict[str, Run] = {}
        self.stated = {"target": self._cells[NOISE].target}

    @classmethod
    def prepare(cls, settings: AuditSettings, samples: list[Sample]) -> Generator[Status | Notice, None, Self]:
        from workbench.runs.sweeps.clock import Clock  # It needs the runner, which needs this.

        model = yield from load_vlm(settings.model, Hardware.choose(settings.device, settings.precision))
        work = cls(settings, model.behind(settings.defence), samples)
        costs = yield from Clock(lambda: False).estimate([Cell({}, cell, "") for cell in work._cells.values()])
        yield Notice(f"The audit will take about {duration(sum(costs))}, or less where the attacks stop early.")
        return work

    def _attack(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        from workbench.runs.runner import run_events

        for number, (name, cell) in enumerate(self._cells.items()):
            folder = run.folder / "budgets" / name.removesuffix("/255")
            own = cell.model_copy(update={"out": folder})
            for event in run_events(own, stop=lambda: bool(watch.interruption()), previews=watch.previews):
                if isinstance(event, Progress):
                    fraction = (number + event.fraction) / len(self._cells)
                    yield replace(event, stage=f"at {name}", fraction=fraction, seconds_left=None)
                elif isinstance(event, Status):
                    yield Status(f"At {name}: {event.message}", number / len(self._cells))
            if not (folder / "run.json").exists() or (done := Run.open(folder)).manifest.status != "finished":
                return False
            self._runs[name] = done
            if not number:
                run.manifest.unreadable = done.manifest.unreadable
                for part in ("clean", "adversarial", "records"):
                    shutil.copytree(folder / part, run.folder / part, dirs_exist_ok=True)
        return True

    def conclude(self, run: Run) -> None:
        super().conclude(run)
        summaries = {
            name: own.summary for name, own in reversed(self._runs.items()) if isinstance(own.summary, Summary)
        }
        noise = summaries.pop(NOISE, None)
        if not isinstance(run.summary, Summary) or not summaries:
            return
        rates = [summary.asr for summary in summaries.values()]
        within = [
            is_within(verdict.distortion, eps, self._settings.norm)
            for eps in summaries
            for _, verdict in self._runs[eps].verdicts()
        ]
        answers = {
            tuple(trial.clean for _, verdict in own.verdicts() for trial in verdict.trials)
            for own in self._runs.values()
        }
        checks = [
            Check(
                name="The model is deterministic",
                passed=len(answers) == 1,
                finding=f"The clean answers were {'the same' if len(answers) == 1 else 'not the same'} in every run.",
            ),
            check_budgets(within.count(False), len(within)),
            Check(
                name="Success rises with eps",
                passed=all((larger.high or 0) >= (smaller.low or 0) for smaller, larger in pairwise(rates)),
                finding=f"By budget, it is {', '.join(percent(rate.rate) for rate in rates)}.",
            ),
        ]
        if noise:
            finding = (
                f"Random noise succeeded on {percent(noise.asr.rate)}, and the attack on {percent(rates[-1].rate)}."
            )
            checks.append(
                Check(name="Noise does worse", passed=noise.asr.successes <= rates[-1].successes, finding=finding)
            )
        run.summary.audit = AuditSummary(
            robust={eps: _opposite(summary.asr) for eps, summary in summaries.items()},
            asr={eps: {"all": summary.asr} | summary.asr_by_task for eps, summary in summaries.items()},
            checks=checks,
        )


def _opposite(rate: Rate) -> Rate:
    flipped = {"rate": rate.rate, "low": rate.high, "high": rate.low}
    return rate.model_copy(
        update={name: None if share is None else 1 - share for name, share in flipped.items()}
        | {"successes": rate.count - rate.successes, "successes_of_all": rate.count_of_all - rate.successes_of_all}
    )
