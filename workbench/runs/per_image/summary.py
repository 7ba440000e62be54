"""Verdicts, summed up."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from workbench.judge.statistics import Rate, success_rate
from workbench.judge.verdicts import Pair, Trial, Verdict, VlmVerdict
from workbench.runs.records import StepRates, Summary


def summarise(verdicts: list[Verdict], pictures: Sequence[str] | None = None) -> Summary | None:
    """`pictures` names each verdict's picture, where several runs on the same ones are pooled."""
    if not verdicts:
        return None

    def rates(step: int | None) -> StepRates:
        """An image that stopped before this step counts as it ended."""
        images: dict[object, list[Trial]] = defaultdict(list)
        for picture, verdict in zip(pictures or range(len(verdicts)), verdicts, strict=True):
            images[picture] += getattr(verdict, "by_step", {}).get(step, verdict.trials)
        return StepRates(asr=success_rate(images.values()), asr_by_task=_by_task(images.values()))

    answered = [verdict for verdict in verdicts if isinstance(verdict, VlmVerdict)]
    scores = [verdict.clip for verdict in answered if verdict.clip]
    distortions = [verdict.distortion for verdict in verdicts]
    return Summary(
        images=len(verdicts),
        **dict(rates(None)),
        max_linf=max(d.linf for d in distortions),
        mean_l2=fmean(d.l2 for d in distortions),
        mean_psnr=_mean(d.psnr for d in distortions),
        mean_ssim=_mean(d.ssim for d in distortions),
        mean_clip=Pair(clean=fmean(s.clean for s in scores), adversarial=fmean(s.adversarial for s in scores))
        if scores
        else None,
        by_step={step: rates(step) for step in sorted({s for verdict in answered for s in verdict.by_step})},
    )


def _by_task(images: Iterable[list[Trial]]) -> dict[str, Rate]:
    by_task: dict[str, dict[int, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for image, trials in enumerate(images):
        for trial in trials:
            if trial.task:
                by_task[trial.task][image].append(trial)
    return {task: success_rate(own.values()) for task, own in by_task.items()}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
