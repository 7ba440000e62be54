"""A run's first phase: attack each image, and keep its best result on disk."""

import time
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PIL import Image
from torch import Tensor

from workbench.attacks.base import Glimpse, Method, Subject
from workbench.attacks.masks import mask_previews
from workbench.attacks.settings import BudgetSettings
from workbench.engine.loop import Attack, State, optimise
from workbench.events import Preview, Progress, Status
from workbench.images import png_bytes, preview_bytes, read_image
from workbench.models.twin import to_image
from workbench.runs.folder import Run, write_file
from workbench.runs.per_image.batches import Batches, subject_of
from workbench.runs.records import Ending, ImageRecord
from workbench.runs.work import CHECKPOINT_SECONDS, Watch, within_memory
from workbench.samples import file_sha256
from workbench.threads import in_threads


@dataclass
class AttackPhase:
    run: Run
    method: Method
    settings: BudgetSettings
    watch: Watch
    _attacked: int = 0

    def events(self) -> Generator[Progress | Status, None, bool]:
        """Attack what is left to attack, and return whether that came to its end."""
        return within_memory(self._attack_all, self.method.economise)

    def _attack_all(self) -> Generator[Progress, None, bool]:
        whole, method, self._attacked, self.run.manifest.unreadable = True, self.method, 0, []
        read = partial(subject_of, settings=self.settings, model=method.model)
        self._batches = Batches(self.run, self.watch, method.samples, read)
        for batch in self._batches.of(method.batch_size, method.can_share_batch):
            if self._attacked and (self.watch.stop() if self.settings.share_time else self.watch.interruption()):
                return False
            whole &= yield from self._attack(batch)
            if not whole and not self.settings.share_time:
                return False
            self._attacked += len(batch)
        return whole and self._batches.whole

    def _interruption(self, began: float, batch: list[Subject], step: int) -> Ending | None:
        if not self.settings.share_time or not self.settings.time_limit:
            return self.watch.interruption(step, (subject.sample.stem for subject in batch))
        if self.watch.stop():
            return "stopped"
        share = self.settings.time_limit * len(batch) / len(self.method.samples)
        return "time-limit" if time.monotonic() - began >= share else None

    def _as_saved(self, subject: Subject) -> Subject:
        if not (earlier := self.run.record(subject.sample.stem)):
            return subject
        latest = self.run.latest(earlier.stem)
        so_far = read_image(latest if latest.exists() else self.run.adversarial(earlier.stem))
        return replace(subject, steps_done=earlier.steps, so_far=so_far)

    def _attack(self, batch: list[Subject]) -> Generator[Progress, None, bool]:
        began = saved_at = time.monotonic()
        batch = [self._as_saved(subject) for subject in batch]
        attack, glimpse = self.method.assemble(batch)
        companions, beside = self.method.alongside(batch), dict[str, dict[str, Tensor]]()
        unsaved = dict(enumerate(batch))
        state = ending = None

        def save(state: State, ending: Ending, only_finished: bool = False) -> None:
            images, finished = attack.perturbation.unstack(state.best), state.finished.tolist()
            due = {index: unsaved[index] for index in unsaved if finished[index] or not only_finished}
            if not due:
                return
            used, files = state.steps_used.tolist(), dict[Path, Image.Image]()
            for index, subject in due.items():
                stem = subject.sample.stem
                files |= {self.run.arm(arm, stem): to_image(beside[arm][stem]) for arm in beside if stem in beside[arm]}
                if attack.keep_last and not finished[index]:  # It must go on from its last step, not its best.
                    files[self.run.latest(stem)] = to_image(attack.perturbation.unstack(state.current)[index])
                if not self.run.record(stem):
                    files[self.run.clean(stem)] = subject.image
            pngs = in_threads(png_bytes, [*files.values(), *(to_image(images[index]) for index in due)])
            for path, png in zip(files, pngs, strict=False):
                write_file(path, png)
            for (index, subject), png in zip(due.items(), pngs[len(files) :], strict=True):
                steps = int(used[index])
                ended = ("steps" if steps == attack.steps else "success") if finished[index] else ending
                self._save(subject, png, ended, steps, len(batch), time.monotonic() - began)
                if finished[index]:
                    self.run.latest(subject.sample.stem).unlink(missing_ok=True)
                    del unsaved[index]

        try:
            for reached, *others in zip(optimise(attack), *companions.values(), strict=False):
                state, beside = reached, dict(zip(companions, others, strict=True))
                self._snapshot(batch, attack, state)
                if not (self.watch.may_read(state.loss.device) or state.step in (0, attack.steps)):
                    continue
                due = time.monotonic() - saved_at >= CHECKPOINT_SECONDS
                save(state, "interrupted", only_finished=not due)
                saved_at = time.monotonic() if due else saved_at
                yield self._progress(batch, attack, state, glimpse)
                if unsaved and (ending := self._interruption(began, batch, state.step)):
                    break
        finally:
            if state is not None:
                save(state, ending or "interrupted")
        return not unsaved

    def _snapshot(self, batch: list[Subject], attack: Attack, state: State) -> None:
        every, step = self.method.snapshot_every, batch[0].steps_done + state.step
        if every and state.step and step % every == 0:
            for subject, levels in zip(batch, attack.perturbation.unstack(state.current), strict=True):
                if self.method.snapshots_of is None or subject.sample.stem in self.method.snapshots_of:
                    write_file(self.run.snapshot(subject.sample.stem, step), png_bytes(to_image(levels)))

    def _save(self, subject: Subject, png: bytes, ended: Ending, steps: int, batch_size: int, seconds: float) -> None:
        """Write in an order that never leaves a record describing another image than the one on disk."""
        run, sample = self.run, subject.sample
        earlier = run.record(sample.stem)
        if earlier and earlier.verdict:
            run.save_record(earlier.model_copy(update={"verdict": None}))
        write_file(run.adversarial(sample.stem), png)
        run.save_record(
            ImageRecord(
                stem=sample.stem,
                source=sample.name,
                sha256=earlier.sha256 if earlier else file_sha256(sample.path),
                ended=ended,
                steps=subject.steps_done + steps,
                batch_size=batch_size,
                prompts_per_step=self.method.prompts_per_step,
                seconds=round(seconds, 3),
            )
        )

    def _progress(self, batch: list[Subject], attack: Attack, state: State, glimpse: Glimpse) -> Progress:
        finished = int(state.finished.sum())
        total = len(self.method.samples)
        worked = self._attacked + finished + (len(batch) - finished) * state.step / max(1, attack.steps)
        left = self.watch.seconds_left(worked, total - self._batches.passed)

        def preview() -> Preview:
            picture = to_image(attack.perturbation.unstack(state.current)[0])
            return Preview(preview_bytes(picture), glimpse(state.current), mask_previews(attack))

        measured = not (attack.keep_last and state.step == attack.steps)
        return Progress(
            step=batch[0].steps_done + state.step,
            steps=self.settings.steps,
            images_done=self._batches.passed + self._attacked + finished,
            images=total,
            loss=state.loss.mean().item() if measured else None,
            success=state.success.mean().item() if measured else None,
            fraction=(self._batches.passed + worked) / total,
            seconds_left=left,
            preview=self.watch.preview(preview),
            scores=self.method.scores() if measured else (),
        )
