"""The attack phase of a run that trains one perturbation for many pictures."""

import time
from collections.abc import Callable, Generator

from torch import Tensor

from workbench.attacks.shared import SharedMethod
from workbench.engine.training import Training, train
from workbench.events import Progress, Status
from workbench.runs.checkpoint import load_checkpoint, save_checkpoint
from workbench.runs.folder import Run
from workbench.runs.records import Ending, TrainingRecord
from workbench.runs.work import CHECKPOINT_SECONDS, TRAINING, Watch, within_memory


def train_phase(
    run: Run, method: SharedMethod, watch: Watch, publish: Callable[[Tensor], None]
) -> Generator[Progress | Status, None, bool]:
    """Train, or go on training. `publish` writes the best levels so far as the run's result."""
    return within_memory(lambda: _train(run, method, watch, publish), method.economise)


def _train(
    run: Run, method: SharedMethod, watch: Watch, publish: Callable[[Tensor], None]
) -> Generator[Progress, None, bool]:
    state, run.manifest.training = load_checkpoint(run.folder, method.start.device) or (
        Training.starting_from(method.start),
        None,
    )

    def save(ended: Ending) -> None:
        run.manifest.training = TrainingRecord(
            ended=ended,
            steps=state.step,
            batch_size=method.batch_size,
            best_step=state.best_point.step if state.validated else 0,
            train_pictures=method.pictures,
            smoothed=list(state.smoothed),
            validated=list(state.validated),
        )
        save_checkpoint(run.folder, state, run.manifest.training)
        publish(state.best)

    if state.done:
        publish(state.best)
        return True
    saved_at, seen, ending = time.monotonic(), len(state.validated), None
    try:
        for step, loss, success in train(method, state, lambda: bool(watch.interruption(state.step, [TRAINING]))):
            validated, seen = len(state.validated) > seen, len(state.validated)
            if not state.done and (validated or time.monotonic() - saved_at >= CHECKPOINT_SECONDS):
                save("interrupted")
                saved_at = time.monotonic()
            yield Progress(
                step=step,
                steps=method.steps,
                images_done=0,
                images=1,
                loss=loss,
                success=success,
                fraction=step / method.steps,
                seconds_left=watch.seconds_left(method.effort(step), method.effort(method.steps)),
                preview=watch.preview(lambda: method.preview(state.average)),
                validation=state.validated[-1][1:] if validated else None,
                stage=method.stage_name(step),
            )
        ending = watch.interruption(state.step, [TRAINING])
    finally:
        save(("steps" if state.step == method.steps else "success") if state.done else ending or "interrupted")
    return state.done
