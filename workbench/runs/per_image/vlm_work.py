"""Runs on a vision-language model: attacking it, or putting another run's images to it."""

import hashlib
import json
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import cast

from workbench.attacks.backgrounds import Split
from workbench.attacks.settings import RejudgeSettings, VlmSettings
from workbench.attacks.vlm.exam import Exam, Papers
from workbench.attacks.vlm.method import prepare
from workbench.attacks.vlm.prompts import Prompt, PromptSets, read_prompts
from workbench.attacks.vlm.recipe import chosen_layers
from workbench.attacks.vlm.universal import UniversalMethod
from workbench.errors import InputError
from workbench.events import Progress, Status
from workbench.images import png_bytes
from workbench.judge.verdicts import Pair
from workbench.judge.vlm import value_likeness
from workbench.models.device import Hardware
from workbench.models.loading import Modules, load_vlm
from workbench.models.vlm import Vlm
from workbench.runs.folder import Run, write_file
from workbench.runs.per_image import sources
from workbench.runs.per_image.work import Attacked, ImagesWork, Source
from workbench.runs.recall import settings_of
from workbench.runs.records import Summary
from workbench.runs.work import Watch, Work
from workbench.samples import Sample, file_sha256, readable_samples
from workbench.universals import Universal

_PROMPTS = "prompts.json"


def prepare_attack(settings: VlmSettings, _: Modules) -> Generator[Status, None, Work]:
    samples, split = readable_samples(settings.images), None
    if settings.universal:
        split = Split.of(
            samples, readable_samples(settings.test_images) if settings.test_images else None, settings.seed
        )
        samples = split.test
    method = yield from prepare(settings, samples)
    recipe, exam = method.recipe, method.exam
    model, papers, reference = recipe.model, recipe.papers, recipe.reference
    source: Source = Attacked(settings, method)
    if split:
        source = partial(sources.trained, UniversalMethod(recipe, split), split)
    digests = [split and split.digest, reference and hashlib.sha256(reference.tobytes()).hexdigest()]
    work = _VlmWork(settings, model, samples, [*papers.contents, *filter(None, digests)], source, exam)
    work.files[_PROMPTS] = json.dumps(vars(papers.prompts), indent=1).encode()
    if reference:
        work.files["reference.png"] = png_bytes(reference)
    return work


def prepare_judging(settings: RejudgeSettings, _: Modules) -> Generator[Status, None, Work]:
    """The earlier run's settings hold, but for those that say who is asked what."""
    earlier = Run.open(settings.run)
    if earlier.manifest.kind != "vlm" or not earlier.summary:
        raise InputError(f"'{settings.run}' is not a finished attack on a vision-language model.")
    own = {name: value for name, value in settings if name in settings.overrides and value is not None}
    asked = settings_of(earlier.manifest, **own, defence=settings.defence)
    assert isinstance(asked, VlmSettings)
    source: Source
    if settings.images:
        universal, samples = Universal.read(settings.run), readable_samples(settings.images)
        source, contents = (
            partial(sources.applied, universal, samples),
            hashlib.sha256(universal.to_bytes()).hexdigest(),
        )
    else:
        records = list(earlier.records())
        samples = [Sample(earlier.folder / record.source, record.stem) for record in records]
        source, contents = (
            partial(sources.copied, earlier),
            repr([file_sha256(earlier.adversarial(r.stem)) for r in records]),
        )
    prompts = _prompts_of(earlier, cast(VlmSettings, settings_of(earlier.manifest)))
    if settings.test_prompts:
        prompts = replace(prompts, test=read_prompts(settings.test_prompts))
    papers = Papers.again(asked, samples, prompts)
    model = yield from load_vlm(asked.model, Hardware.choose(settings.device, settings.precision))
    model = model.behind(asked.defence)
    work = _VlmWork(
        asked, model, samples, [*papers.contents, contents], source, (yield from Exam.of(asked, model, papers))
    )
    work.stated = {name: getattr(asked, name) for name in ("target", "model", "preset", "fit", "defence")}
    work.has_inputs = bool(settings.images)
    return work


def _prompts_of(run: Run, settings: VlmSettings) -> PromptSets:
    """As the run keeps them; one that does not has them read from their files again."""
    if not (file := run.folder / _PROMPTS).exists():
        return PromptSets.of(settings)
    return PromptSets(**{name: [Prompt(*row) for row in rows] for name, rows in json.loads(file.read_bytes()).items()})


class _VlmWork(ImagesWork):
    def __init__(
        self, settings: VlmSettings, model: Vlm, samples: list[Sample], inputs: object, source: Source, exam: Exam
    ) -> None:
        super().__init__([model], samples, inputs, source, exam.judge)
        self._model = model
        self._likeness: Pair | None = None
        self._layers = chosen_layers(settings.value_layers, model.vision_depth) if settings.value_likeness else None
        shots = exam.papers.test_shots if model.shows_examples else []
        self.files = {f"shots/{number}.png": png_bytes(shot.image) for number, shot in enumerate(shots)}
        self.has_inputs = True

    def check_unchanged(self, run: Run) -> None:
        if self.has_inputs:
            super().check_unchanged(run)

    def attack(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        for name, content in self.files.items():
            write_file(run.folder / name, content)
        return super().attack(run, watch)

    def judge(self, run: Run, watch: Watch) -> Generator[Status, None, bool]:
        if not (yield from super().judge(run, watch)):
            return False
        if self._layers:
            yield Status("Comparing the pictures' value vectors")
            stems = [record.stem for record in run.records()]
            clean, adversarial = (
                value_likeness(self._model, map(file, stems), self._layers) for file in (run.clean, run.adversarial)
            )
            if clean is not None and adversarial is not None:
                self._likeness = Pair(clean=clean, adversarial=adversarial)
        return True

    def conclude(self, run: Run) -> None:
        super().conclude(run)
        if isinstance(run.summary, Summary):
            run.summary.value_likeness = self._likeness
