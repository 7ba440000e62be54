"""The judge of a concept attack: saved files, the stock model, and probes that the attack never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from workbench.images import Size, read_image
from workbench.judge.classifier import Goal
from workbench.judge.concept_verdicts import MAIN, Detail, Grid, Shifts, Waypoint
from workbench.judge.distortion import measure
from workbench.judge.gradcam import find_object
from workbench.judge.probes import Concept, Site
from workbench.judge.verdicts import Arm, ConceptVerdict
from workbench.models.classifier import Classifier
from workbench.models.layers import pooled

_RANDOM_DIRECTIONS = 64
_HEAT_SIDE = 28


class _Sight(NamedTuple):
    top: int
    grid: Tensor
    """At the concept's layer, channels x height x width."""
    pooled: Tensor
    means: list[Tensor]
    """At every layer."""


@dataclass
class ConceptJudge:
    model: Classifier
    site: Site
    concept: Concept
    others: Sequence[Concept]
    fit: str

    @cached_property
    def _random(self) -> Tensor:
        size = _RANDOM_DIRECTIONS, self.concept.vectors.shape[1]
        return F.normalize(torch.randn(size, generator=torch.Generator().manual_seed(0)))

    @cached_property
    def _plane(self) -> tuple[Tensor, Tensor]:
        rows = torch.cat([self.concept.absent, *(concept.present for concept in (self.concept, *self.others))])
        axes = torch.linalg.svd(rows - rows.mean(0), full_matrices=False).Vh[:2]
        return rows.mean(0), F.pad(axes, (0, 0, 0, 2 - len(axes)))

    def places(self, activations: Tensor) -> list[tuple[float, float]]:
        centre, axes = self._plane
        return [(round(x, 3), round(y, 3)) for x, y in ((activations - centre) @ axes.T).tolist()]

    def _see(self, image: Image.Image) -> _Sight:
        layer = self.site.layer
        logits, found = self.model.stock_layers(
            [image], self.fit, lambda n, g: g.clone() if n == layer else g.mean((2, 3), True)
        )
        means = [grid.mean((2, 3))[0] for grid in found.values()]
        return _Sight(int(logits.argmax()), found[layer][0], pooled(found[layer], self.site.pooling)[0], means)

    def judge(
        self,
        clean: Path,
        arms: Mapping[str, Path],
        goal: Goal,
        in_detail: bool,
        earlier: Mapping[int, Path],
        steps: int,
    ) -> ConceptVerdict:
        image = read_image(clean)
        before, thing = self._see(image), find_object(self.model, image, self.fit)
        readings, sights = {}, {}
        for name, file in arms.items():
            sights[name] = after = self._see(adversarial := read_image(file))
            energy = np.square(np.asarray(adversarial, np.float32) - np.asarray(image)).sum(2)
            on_object = float(energy[thing.mask].sum() / energy.sum()) if thing and energy.any() else None
            readings[name] = Arm(
                trial=goal.trial(self.model, before.top, after.top),
                distortion=measure(image, adversarial),
                shifts=self._shifts(before, after, on_object),
            )
        detail = None
        if in_detail:
            stops = {0: before} | {
                step: self._see(read_image(file)) for step, file in sorted(earlier.items()) if step < steps
            }
            detail = Detail(
                heat_before=self._heat(before, before),
                heat_after=self._heat(sights[MAIN], before),
                path=[
                    Waypoint(
                        step=step,
                        score=float(self.concept.score(sight.pooled)),
                        place=self.places(sight.pooled[None])[0],
                    )
                    for step, sight in (stops | {steps: sights[MAIN]}).items()
                ],
                window=self.model.window(Size.of(image), self.fit),
                attention=thing.attention.double().round(decimals=3).tolist() if thing else None,
            )
        main = readings[MAIN]
        return ConceptVerdict(
            distortion=main.distortion,
            trials=[main.trial],
            clean_score=float(self.concept.score(before.pooled)),
            object_area=thing.area if thing else None,
            arms=readings,
            detail=detail,
        )

    def _shifts(self, before: _Sight, after: _Sight, on_object: float | None) -> Shifts:
        concept, moved = self.concept, after.pooled - before.pooled
        raw = concept.vectors @ moved
        return Shifts(
            attacked=float(raw[0] / concept.spreads[0]),
            independent=float((raw / concept.spreads)[1:].mean()),
            random=float((self._random @ moved / concept.spread_along(self._random)).square().mean().sqrt()),
            raw_attacked=float(raw[0]),
            raw_independent=float(raw[1:].mean()),
            by_concept={one.name: float(one.vectors[0] @ moved / one.spreads[0]) for one in (concept, *self.others)},
            on_object=on_object,
            drift=[
                float((now - was).norm() / was.norm().clamp(min=1e-12))
                for was, now in zip(before.means, after.means, strict=True)
            ],
        )

    def _heat(self, sight: _Sight, clean: _Sight) -> Grid:
        scores = self.concept.score(sight.grid.permute(1, 2, 0))
        if self.site.pooling == "max":  # No single place has the maxima that the probe's threshold is for.
            scores = scores - self.concept.score(clean.grid.mean((1, 2)))
        small = F.adaptive_avg_pool2d(scores[None], (min(_HEAT_SIDE, len(scores)), min(_HEAT_SIDE, scores.shape[1])))[0]
        return small.double().round(decimals=2).tolist()
