"""A run's second phase: judge the saved files."""

from collections.abc import Callable, Generator, Sequence

from workbench.attacks.base import Judge, Saved
from workbench.events import Status
from workbench.runs.folder import Run
from workbench.runs.per_image.report import IMAGES_IN_DETAIL
from workbench.samples import Sample


def judge(
    run: Run, samples: Sequence[Sample], verdicts: Judge, batch_size: int, stop: Callable[[int], bool]
) -> Generator[Status, None, bool]:
    """Give a verdict to every saved image that has none. `stop` is told how many have got one."""
    stems = {sample.stem for sample in samples}
    waiting = [
        (record.stem, place < IMAGES_IN_DETAIL)
        for place, record in enumerate(run.records())
        if record.verdict is None and record.stem in stems
    ]
    for start in range(0, len(waiting), batch_size):
        if stop(start):
            return False
        yield Status("Judging the saved files with the stock model", start / len(waiting) if start else None)
        batch = [
            (record, in_detail)
            for stem, in_detail in waiting[start : start + batch_size]
            if (record := run.record(stem))
        ]
        files = [
            Saved(
                r.stem,
                run.clean(r.stem),
                run.adversarial(r.stem),
                in_detail,
                run.snapshots(r.stem),
                run.arms(r.stem),
                r.steps,
            )
            for r, in_detail in batch
        ]
        for (record, _), verdict in zip(batch, verdicts(files), strict=True):
            run.save_record(record.model_copy(update={"verdict": verdict}))
    return True
