"""An image classifier, seen two ways: stock for the judge, tuned and differentiable for the attack."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from workbench.defences import Defence
from workbench.errors import InputError
from workbench.images import Size
from workbench.models.classes import Classes
from workbench.models.defended import DefendedResampler, through
from workbench.models.device import Hardware
from workbench.models.identity import Identity
from workbench.models.layers import family_of, grids_of, last_heeded, output_of, trunk
from workbench.models.tuning import tune_classifier, tuned_layer, with_soft_relus
from workbench.models.twin import Geometry, Normalisation, Resampler, Resampling, to_tensor

Preprocess = Callable[[Image.Image], Tensor]


@dataclass
class Classifier:
    identity: Identity
    hardware: Hardware
    classes: Classes
    stock: nn.Module
    """The unmodified fp32 model, from preprocessed pixels to logits."""
    preprocess: Preprocess
    """The stock processor."""
    preprocess_uncropped: Preprocess
    """The same without its resize and crop."""
    geometry: Geometry | None
    """None for a user's module, which takes pictures at their own size."""
    predict: Callable[[Sequence[Image.Image]], Tensor] | None = None
    """The library's own way from pictures to logits, where it has one."""
    example_size: Size = Size(224, 224)  # noqa: RUF009
    """A size that a model with no geometry is known to take."""
    defence: Defence | None = field(default=None, init=False)
    _tuned: nn.Module | None = field(default=None, init=False)
    _sharpness: float = field(default=0, init=False)
    _softened: "Classifier | None" = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.stock.eval().requires_grad_(False).to(self.hardware.device, torch.float32)
        self.normalise = Normalisation.measure(self.preprocess, self.hardware.device)

    def variant(self, defence: Defence | None, names: Sequence[str]) -> "Classifier":
        """The same weights behind a defence, or with other names for the classes."""
        if not defence and not names:
            return self
        if names and len(names) != len(self.classes):
            raise InputError(f"{self.identity.source} has {len(self.classes)} classes, and {len(names)} were named.")
        twin = copy.copy(self)
        twin.defence, twin._softened = defence, None
        twin.identity = self.identity.behind(defence) if defence else self.identity
        twin.classes = Classes(names) if names else self.classes
        return twin

    def squash(self, image: Image.Image) -> Image.Image:
        """Resize to the model's input, cropping nothing."""
        if not self.geometry:
            raise InputError("A module states no input size, so it cannot take fit='squash'; resize inside it.")
        return image.resize(self.geometry.size[::-1], self.geometry.resample)

    def as_input(self, image: Image.Image, fit: str) -> Image.Image:
        """The picture as resized for the model. It goes on from there with `fit="squash"`."""
        return self.geometry.apply(image) if self.geometry and fit == "stock" else self.squash(image)

    @property
    def frame(self) -> tuple[int, int]:
        """The width and height of the model's input."""
        assert self.geometry
        return self.geometry.size[::-1]

    def window(self, size: Size, fit: str) -> tuple[float, float, float, float]:
        """What the model sees of a picture: left, top, right and bottom, as shares of it."""
        return self.geometry.window(size) if self.geometry and fit == "stock" else (0, 0, 1, 1)

    def stock_pixels(self, images: Sequence[Image.Image], fit: str) -> Tensor:
        preprocess = self.preprocess if fit == "stock" else self.preprocess_uncropped
        return torch.stack([preprocess(image) for image in self._handed(images, fit)]).to(self.hardware.device)

    def _handed(self, images: Sequence[Image.Image], fit: str) -> Sequence[Image.Image]:
        """What the stock processor is given."""
        images = [self.defence(image) for image in images] if self.defence else images
        return images if fit == "stock" else [self.squash(image) for image in images]

    @torch.no_grad()
    def stock_logits(self, images: Sequence[Image.Image], fit: str) -> Tensor:
        if self.predict:
            return self.predict(self._handed(images, fit)).cpu()
        batches = [images] if self.geometry else [list(same) for _, same in groupby(images, Size.of)]
        return torch.cat([self.stock(self.stock_pixels(batch, fit)) for batch in batches]).cpu()

    @torch.no_grad()
    def takes_a_window(self, side: int) -> bool:
        """Whether the model runs on a part of its input, as most CNNs do. A user's module might just enlarge it."""
        if self.identity.library == "module":
            return False
        self.logits(torch.zeros(1, 3, *self.frame[::-1]))  # The tuned copy is made for the first input that it sees.
        try:
            self.logits(torch.zeros(1, 3, side, side))
        except (RuntimeError, AssertionError, ValueError):
            return False
        return True

    def resampling(self, size: Size, fit: str) -> Resampling:
        if not self.geometry:
            return Resampling.identity(size)
        if fit == "squash":
            return Resampling.of(size, self.geometry.size, self.geometry.resample)
        return self.geometry.resampling(size)

    def twin(self, sizes: Iterable[Size], fit: str) -> Resampler:
        """Any defence, and the stock resize and crop, for a batch of pictures of these sizes."""
        maps, device = [self.resampling(size, fit) for size in sizes], self.hardware.device
        return DefendedResampler(maps, device, self.defence) if self.defence else Resampler(maps, device)

    def defended_logits(self, x: Tensor) -> Tensor:
        """For pictures that need no twin, being of the input's size."""
        return self.logits(through(self.defence, x))

    def in_fp32(self) -> "Classifier":
        if self.hardware.dtype == torch.float32:
            return self
        twin = copy.copy(self)
        twin.hardware, twin._tuned, twin._softened = replace(self.hardware, dtype=torch.float32), None, None
        return twin

    def softened(self, sharpness: float) -> "Classifier":
        """The same model, whose tuned path has softplus gradients in place of ReLU's. A sharpness of 0 is off."""
        if not sharpness:
            return self
        if not self._softened or self._softened._sharpness != sharpness:
            twin = self._softened = copy.copy(self)
            twin._tuned, twin._sharpness, twin._softened = None, sharpness, None
        return self._softened

    def _pixels(self, x: Tensor) -> Tensor:
        return self.normalise(x.to(self.hardware.device))

    def _tuned_for(self, x: Tensor) -> nn.Module:
        if self._tuned is None:
            source = with_soft_relus(self.stock, self._sharpness) if self._sharpness else self.stock
            self._tuned = tune_classifier(source, self._pixels(x[:1].detach()), self.hardware)
        return self._tuned

    def logits(self, x: Tensor) -> Tensor:
        """The tuned path, from resized pictures in [0, 1] to fp32 logits."""
        tuned, pixels = self._tuned_for(x), self._pixels(x)
        with self.hardware.autocast():
            logits: Tensor = tuned(pixels)
        return logits.float()

    def activations(self, x: Tensor, layer: str) -> Tensor:
        """The tuned path, as far as one of `layers`."""
        tuned, pixels = self._tuned_for(x), self._pixels(x)
        with self.hardware.autocast():
            return output_of(tuned_layer(tuned, layer), lambda: tuned(pixels)).float()

    def logits_and_grid(self, x: Tensor, layer: str) -> tuple[Tensor, Tensor]:
        """The tuned path's logits, and a layer's output as batch x channels x height x width."""
        layers = {layer: tuned_layer(self._tuned_for(x), layer)}
        with grids_of(layers, x, lambda _, grid: grid.to(torch.float32, copy=True)) as found:
            return self.logits(x), found[layer]

    @torch.no_grad()
    def stock_layers(
        self, images: Sequence[Image.Image], fit: str, keep: Callable[[str, Tensor], Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The stock logits, and what `keep` makes of the grid at each of `layers`."""
        pixels, layers = self.stock_pixels(images, fit), {name: self.stock.get_submodule(name) for name in self.layers}
        with grids_of(layers, pixels, keep) as found:
            logits = self.stock(pixels).cpu()
        return self.stock_logits(images, fit) if self.predict else logits, {n: t.cpu() for n, t in found.items()}

    def at_a_known_size(self, image: Image.Image) -> Image.Image:
        """A module may take only the size that it was tried on."""
        return image if self.geometry else image.resize(self.example_size[::-1])

    @property
    def _blank(self) -> Tensor:
        return torch.ones(
            1, 3, *(self.geometry.size if self.geometry else self.example_size), device=self.hardware.device
        )

    @cached_property
    def layers(self) -> list[str]:
        return trunk(self.stock, self._blank)

    @cached_property
    def last_layer(self) -> str:
        return last_heeded(self.stock, self._blank, self.layers)

    @cached_property
    def family(self) -> str:
        return family_of(self.stock)


def matching_geometry(source: str, preprocess: Preprocess, candidates: Iterable[Geometry]) -> Geometry:
    """Return the candidate that reproduces the stock processor on noise, to within its rounding."""
    cpu = torch.device("cpu")
    probe = Image.fromarray(np.random.default_rng(0).integers(64, 192, (301, 419, 3), dtype=np.uint8))
    expected = preprocess(probe)
    normalise = Normalisation.measure(preprocess, cpu)
    level = normalise.matrix.abs().sum(1).mean() / 255
    for geometry in candidates:
        twin = normalise(Resampler([geometry.resampling(Size.of(probe))], cpu)(to_tensor(probe)[None]))[0]
        if twin.shape == expected.shape and (twin - expected).abs().mean() < level:
            return geometry
    raise InputError(f"'{source}' prepares pictures in a way that is not a resize and a centre crop.")
