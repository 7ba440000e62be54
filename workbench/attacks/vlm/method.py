"""An adversarial image for each picture: Single-P, Multi-P, CroPA, its successors, CIA and `fast`."""

from collections.abc import Generator, Iterator, Sequence

from workbench.attacks.base import Glimpse, Method, Saved, Subject, assemble, space_for
from workbench.attacks.masks import mask_of
from workbench.attacks.settings import VlmSettings
from workbench.attacks.vlm.exam import Exam, Papers
from workbench.attacks.vlm.recipe import Recipe, find_reference
from workbench.engine.answers import AnswerObjective
from workbench.engine.loop import Attack
from workbench.events import Status
from workbench.judge.verdicts import Verdict
from workbench.models.device import Hardware
from workbench.models.loading import load_vlm
from workbench.models.vlm import Vlm
from workbench.samples import Sample


def prepare(settings: VlmSettings, samples: list[Sample]) -> Generator[Status, None, "VlmMethod"]:
    papers, hardware = Papers.of(settings, samples), Hardware.choose(settings.device, settings.precision)
    reference = yield from find_reference(settings, hardware)
    model = (yield from load_vlm(settings.model, hardware)).behind(settings.defence)
    exam = yield from Exam.of(settings, model, papers)
    return VlmMethod(Recipe(settings, model, papers, reference), exam, samples)


class VlmMethod(Method):
    model: Vlm

    def __init__(self, recipe: Recipe, exam: Exam, samples: list[Sample]) -> None:
        self.recipe, self.exam, self.model, self.samples = recipe, exam, recipe.model, samples
        self.snapshot_every = recipe.settings.judge_every

    def assemble(self, subjects: Sequence[Subject]) -> tuple[Attack, Glimpse]:
        (subject,) = subjects
        recipe, shifts = self.recipe, self.recipe.shifts()
        objective = AnswerObjective(
            recipe.goal(subject.image),
            recipe.deck(subject.seed),
            recipe.validation,
            shifts,
            recipe.semantic_start(subject.image.size, subject.steps_done),
        )
        start = recipe.lettered if recipe.is_lettered else None
        space = space_for(recipe.settings, subjects, self.model.hardware.device)
        attack = assemble(recipe.settings, subjects, space, self.model.input_size, objective, start, shifts)
        objective.mask = mask_of(attack)
        return attack, lambda _: recipe.glimpse(objective.seen)

    def economise(self) -> str | None:
        return self.recipe.economise()

    @property
    def prompts_per_step(self) -> int:
        return self.recipe.per_step

    def judge(self, files: Sequence[Saved]) -> Iterator[Verdict]:
        return self.exam.judge(files)
