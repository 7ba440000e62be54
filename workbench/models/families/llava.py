"""LLaVA: a CLIP encoder's patches, projected into the text."""

import torch
from torch import Tensor

from workbench.errors import InputError
from workbench.images import Size
from workbench.models.families.prefixed import Prefixed
from workbench.models.twin import Geometry, Resampling


class Llava(Prefixed):
    vision_path = "model.vision_tower"

    def set_up(self) -> None:
        processor, side = self.processor.image_processor, self.stock.config.vision_config.image_size
        if getattr(processor, "do_pad", False):
            raise InputError(f"'{self.identity.source}' pads pictures to a square, which is not supported.")
        self.input_size = Size(side, side)
        resize = processor.size.shortest_edge or Size(processor.size.height, processor.size.width)
        self._geometry = Geometry(resize, self.input_size, self.resample)
        self.end_tokens = self.stated_ends(self.stock)

    def resampling(self, size: Size) -> Resampling:
        return self._geometry.resampling(size)

    def encode(self, x: Tensor) -> Tensor:
        pixels = self.twin(x)
        with self.hardware.autocast():
            return torch.cat(list(self.tuned.model.get_image_features(pixels).pooler_output))
