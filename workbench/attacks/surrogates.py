"""The models that give a classifier attack its gradients, each behind its own twin and the attack's views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from PIL import Image
from torch import Tensor

from workbench import paths
from workbench.attacks.settings import ClassifierSettings
from workbench.engine import views
from workbench.engine.gradients import Smoothed, favour_skips
from workbench.engine.loop import View
from workbench.engine.rows import Rows
from workbench.images import Size, read_image
from workbench.models.classifier import Classifier
from workbench.models.replay import replayed
from workbench.models.twin import to_tensor
from workbench.samples import find_samples

_FEATURE_DEPTH = 0.7


@dataclass
class Surrogate:
    model: Classifier
    views: Sequence[View]
    skip_decay: float
    lacks_skips: bool = field(default=False, init=False)

    @classmethod
    def of(cls, settings: ClassifierSettings, model: Classifier) -> "Surrogate":
        chosen: list[View] = [Smoothed(settings.smoothing)] if settings.smoothing > 1 else []
        chosen += [views.PLAIN.get(name) or _BUILT[name](settings, model) for name in settings.view_names]
        return cls(model.softened(settings.soft_relu), chosen, settings.skip_decay)

    def __post_init__(self) -> None:
        self.viewed_logits = replayed(self.model, partial(self.past_skips, self.model.logits))
        self.viewed_features = partial(self.past_skips, self.features)

    def view(self, x: Tensor, rows: Rows) -> Tensor:
        for view in self.views:
            x = view(x, rows)
        return x

    def past_skips(self, part: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        output = part(x)
        if self.skip_decay < 1 and output.requires_grad:
            self.lacks_skips = not favour_skips(output, x, self.skip_decay)
        return output

    def features(self, x: Tensor) -> Tensor:
        """Somewhat past the middle, where they are neither edges nor the model's own classes."""
        layers = self.model.layers
        return self.model.activations(x, layers[int(_FEATURE_DEPTH * len(layers))]) if layers else self.model.logits(x)


class Ensemble:
    """The surrogates, for one batch. Their logits are averaged."""

    def __init__(self, surrogates: Sequence[Surrogate], pictures: Sequence[Image.Image], fit: str) -> None:
        sizes = [Size.of(picture) for picture in pictures]
        self._members = [(surrogate, surrogate.model.twin(sizes, fit)) for surrogate in surrogates]

    def logits(self, x: Tensor, rows: Rows) -> Tensor:
        each = [one.viewed_logits(one.view(twin(x, rows.members), rows)) for one, twin in self._members]
        return torch.stack(each).mean(0)

    def plain_logits(self, x: Tensor, rows: Rows) -> Tensor:
        return torch.stack([one.model.logits(twin(x, rows.members)) for one, twin in self._members]).mean(0)

    def features(self, x: Tensor, rows: Rows) -> list[Tensor]:
        return [one.viewed_features(one.view(twin(x, rows.members), rows)) for one, twin in self._members]

    def plain_features(self, x: Tensor, rows: Rows) -> list[Tensor]:
        return [one.features(twin(x, rows.members)) for one, twin in self._members]


def _admix(_: ClassifierSettings, model: Classifier) -> View:
    """The other pictures are the bundled ones, so that an image's result does not depend on its neighbours."""
    others = [to_tensor(read_image(sample.path).resize((224, 224))) for sample in find_samples(paths.PHOTOS)]
    return views.Admix(torch.stack(others).to(model.hardware.device))


def _warp(settings: ClassifierSettings, model: Classifier) -> View:
    warp = views.Warp(settings.window)
    smaller = settings.window < 1 and model.geometry and model.takes_a_window(min(warp.size(*model.geometry.size)))
    return warp if smaller else views.Warp()


_BUILT: dict[str, Callable[[ClassifierSettings, Classifier], View]] = {"admix": _admix, "warp": _warp}
