"""A run of the concept lab: the per-image phases, the probe's files, and the means over the images."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from statistics import fmean
from typing import Any

from workbench.attacks.concept.method import ConceptMethod, prepare
from workbench.attacks.settings import ConceptSettings
from workbench.events import Progress, Status
from workbench.images import preview_bytes
from workbench.judge.concept_verdicts import BASELINE, Shifts
from workbench.judge.probes import FILE
from workbench.judge.statistics import success_rate
from workbench.judge.verdicts import Arm, ConceptVerdict
from workbench.models.loading import Modules
from workbench.runs.folder import Run, write_file
from workbench.runs.per_image.work import Attacked, ImagesWork
from workbench.runs.records import ArmSummary, ConceptSummary, Summary
from workbench.runs.work import Watch, Work


def prepare_work(settings: ConceptSettings, modules: Modules) -> Generator[Status, None, Work]:
    return _ConceptWork(settings, (yield from prepare(settings, modules)))


class _ConceptWork(ImagesWork):
    def __init__(self, settings: ConceptSettings, method: ConceptMethod) -> None:
        source = Attacked(settings, method)
        super().__init__([method.model], method.samples, method.inputs, source, method.judge, lambda: method.notes)
        self._method, self.stated = method, {"layer": method.lab.site.layer}

    def attack(self, run: Run, watch: Watch) -> Generator[Progress | Status, None, bool]:
        lab = self._method.lab
        write_file(run.folder / FILE, self._method.examiner.concept.to_bytes(lab.site, self._method.shelf.files))
        for side, pictures in lab.examples.items():
            for number, picture in enumerate(pictures):
                write_file(run.folder / "examples" / f"{side}-{number}.jpg", preview_bytes(picture, 192))
        return super().attack(run, watch)

    def conclude(self, run: Run) -> None:
        super().conclude(run)
        if not isinstance(run.summary, Summary):
            return
        judge, arms, areas = self._method.examiner, defaultdict[str, list[Arm]](list), []
        for _, verdict in run.verdicts():
            assert isinstance(verdict, ConceptVerdict)
            areas.append(verdict.object_area)
            for name, arm in verdict.arms.items():
                arms[name].append(arm)
        concepts = judge.concept, *judge.others
        run.summary.concept = ConceptSummary(
            name=judge.concept.name,
            accuracy=judge.concept.accuracy,
            agreement=float((judge.concept.vectors[1:] @ judge.concept.vectors[0]).mean()),
            cosines={
                one.name: {two.name: float(one.vectors[0] @ two.vectors[0]) for two in concepts} for one in concepts
            },
            layers=judge.model.layers,
            object_area=_mean(areas),
            arms={name: self._summed(name, own) for name, own in arms.items()},
            ordinary=judge.places(judge.concept.absent),
            places={concept.name: judge.places(concept.present) for concept in concepts},
        )

    def _summed(self, name: str, arms: list[Arm]) -> ArmSummary:
        return ArmSummary(
            title="BIM" if name == BASELINE else self._method.aims[name].title,
            images=len(arms),
            asr=success_rate([arm.trial] for arm in arms),
            l2=fmean(arm.distortion.l2 for arm in arms),
            ssim=_mean([arm.distortion.ssim for arm in arms]),
            shifts=Shifts(**_mean([dict(arm.shifts) for arm in arms])),
        )


def _mean(values: Sequence[Any]) -> Any:
    """Of numbers, or of lists or dictionaries of them, place by place. None is passed over."""
    if not (known := [value for value in values if value is not None]):
        return None
    if isinstance(known[0], dict):
        return {key: _mean([value[key] for value in known]) for key in known[0]}
    return [_mean(column) for column in zip(*known, strict=True)] if isinstance(known[0], list) else fmean(known)
