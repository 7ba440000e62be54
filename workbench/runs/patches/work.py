"""Training a patch and testing one. Both end in the same judge."""

import math
from collections.abc import Callable, Generator

from torch import Tensor

from workbench.attacks.backgrounds import Split
from workbench.attacks.patch.aims import aims_at, protocol
from workbench.attacks.patch.defaults import own_model, own_target
from workbench.attacks.patch.design import Design
from workbench.attacks.patch.method import PatchMethod
from workbench.attacks.settings import EvaluateSettings, PatchSettings, SceneSettings
from workbench.errors import InputError
from workbench.events import Progress, Status
from workbench.judge.patch import Aim, PatchJudge
from workbench.models.device import Hardware
from workbench.models.loading import Modules, load_classifiers
from workbench.patches import Patch, patch_bytes, read_patch
from workbench.placement import Protocol
from workbench.runs.folder import Run, write_file
from workbench.runs.patches.judging import Trials
from workbench.runs.training import train_phase
from workbench.runs.work import Watch, Work
from workbench.samples import Sample, file_sha256, find_samples, readable_samples, sha256_if_readable

_AFTER_A_STOP = 100


def prepare_training(settings: PatchSettings, modules: Modules) -> Generator[Status, None, Work]:
    test = readable_samples(settings.test_images) if settings.test_images else None
    split, design = Split.of(find_samples(settings.images), test, settings.seed), Design.of(settings)
    hardware = Hardware.choose(settings.device, settings.precision)
    models = [*(yield from load_classifiers(settings.model, hardware, modules, settings.input_size, settings)).values()]
    placements = protocol(settings, design.outline.size, settings.size, models)
    return _Training(settings, aims_at(models, str(settings.target)), placements, split, design)


def prepare_testing(settings: EvaluateSettings, modules: Modules) -> Generator[Status, None, Work]:
    patch, samples = read_patch(settings.patch), readable_samples(settings.images)
    unseen = [
        sample for sample in samples if not (patch.trained_on and patch.has_seen(sha256_if_readable(sample.path) or ""))
    ]
    if not unseen:
        raise InputError(f"The patch was trained on all the pictures in '{settings.images}'; test it on others.")
    names, target = own_model(patch, settings.model), own_target(patch, settings.target)
    hardware = Hardware.choose(settings.device, "fp32")
    models = [*(yield from load_classifiers(names, hardware, modules, settings.input_size, settings)).values()]
    placements = protocol(settings, patch.image.size, settings.size or max(patch.image.size), models)
    return _Testing(settings, aims_at(models, target), placements, unseen, patch, len(samples) - len(unseen))


class _PatchWork(Work):
    def __init__(self, settings: SceneSettings, aims: list[Aim], placements: Protocol, test: list[Sample]) -> None:
        self._settings, self._aims, self._protocol = settings, aims, placements
        self.models, self.count = [aim.model for aim in aims], len(test)
        self._trials = Trials(test, settings.placements or max(10, math.ceil(100 / len(test))), settings.sweep_trials)

    def _judge(self, run: Run, stop: Callable[[int], bool]) -> Generator[Status, None, bool]:
        saved = read_patch(run.patch).image
        judge = PatchJudge(self._aims, saved, self._protocol, self._settings.fit, self._settings.seed)
        return (yield from self._trials.make(run, judge, stop))

    def conclude(self, run: Run) -> None:
        self._trials.conclude(run, self._aims, self._protocol.side)


class _Training(_PatchWork):
    def __init__(
        self, settings: PatchSettings, aims: list[Aim], placements: Protocol, split: Split, design: Design
    ) -> None:
        super().__init__(settings, aims, placements, split.test)
        self._method, self._design, self._split = PatchMethod(settings, aims, placements, split, design), design, split
        self.inputs = split.digest, settings.picture and file_sha256(settings.picture)

    def attack(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        model, target = self._aims[0]
        names = "" if any(aim.model.identity.library == "module" for aim in self._aims) else str(self._settings.model)
        if self._settings.arch:  # Bare weights cannot be loaded by their name alone.
            names = ",".join(aim.model.identity.source for aim in self._aims)

        def publish(levels: Tensor) -> None:
            write_file(
                run.patch,
                patch_bytes(self._design.image(levels), names, model.classes.describe(target), self._split.trained_on),
            )

        yield Status("Starting the training")
        try:
            return (yield from train_phase(run, self._method, watch, publish))
        finally:
            run.manifest.unreadable += self._split.unreadable + self._method.unreadable

    def judge(self, run: Run, watch: Watch) -> Generator[Status, None, bool]:
        return self._judge(run, watch.stop_judging(_AFTER_A_STOP))


class _Testing(_PatchWork):
    def __init__(
        self,
        settings: EvaluateSettings,
        aims: list[Aim],
        placements: Protocol,
        test: list[Sample],
        patch: Patch,
        seen: int,
    ) -> None:
        super().__init__(settings, aims, placements, test)
        self._trials.seen = seen
        self._patch, self.inputs = patch, (file_sha256(patch.path), [sample.stem for sample in test])

    def judge(self, run: Run, watch: Watch) -> Generator[Status, None, bool]:
        model, target = self._aims[0]
        write_file(
            run.patch,
            patch_bytes(
                self._patch.image, self._patch.model or "", model.classes.describe(target), self._patch.trained_on
            ),
        )
        return self._judge(run, watch.stop_judging(1))
