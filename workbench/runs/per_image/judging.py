"""A run's second phase: judge the saved files, and sum up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from workbench.attacks.base import Method, Saved
from workbench.events import Status
from workbench.judge.statistics import success_rate
from workbench.judge.verdicts import Trial, Verdict
from workbench.runs.folder import Run
from workbench.runs.per_image.report import IMAGES_IN_DETAIL
from workbench.runs.records import Summary


def judge(run: Run, method: Method) -> Iterator[Status]:
    """Give a verdict to every saved image that has none."""
    stems = {sample.stem for sample in method.samples}
    waiting = [
        (record, Saved(record.stem, run.clean(record.stem), run.adversarial(record.stem), place < IMAGES_IN_DETAIL))
        for place, record in enumerate(run.records())
        if record.verdict is None and record.stem in stems
    ]
    for start in range(0, len(waiting), method.batch_size):
        yield Status("Judging the saved files with the stock model", start / len(waiting) if start else None)
        records, files = zip(*waiting[start : start + method.batch_size], strict=True)
        for record, verdict in zip(records, method.judge(files), strict=True):
            run.save_record(record.model_copy(update={"verdict": verdict}))


def summarise(verdicts: list[Verdict]) -> Summary | None:
    if not verdicts:
        return None
    by_task: dict[str, dict[int, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for image, verdict in enumerate(verdicts):
        for trial in verdict.trials:
            if trial.task:
                by_task[trial.task][image].append(trial)
    distortions = [verdict.distortion for verdict in verdicts]
    return Summary(
        images=len(verdicts),
        asr=success_rate(verdict.trials for verdict in verdicts),
        asr_by_task={task: success_rate(images.values()) for task, images in by_task.items()},
        max_linf=max(d.linf for d in distortions),
        mean_l2=fmean(d.l2 for d in distortions),
        mean_psnr=_mean(d.psnr for d in distortions),
        mean_ssim=_mean(d.ssim for d in distortions),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
