"""SmolVLM: one view of the picture, or tiles and a view."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.utils.checkpoint import checkpoint as recomputed

from workbench.images import Size
from workbench.models.families.prefixed import Prefixed
from workbench.models.twin import Resampler, Resampling

_BYTES_PER_TILE = 700 * 2**20


class _Layout(NamedTuple):
    """How the processor treats a picture of one size."""

    whole: Resampler
    tiled: Resampler | None


class SmolVlm(Prefixed):
    vision_path = "model.vision_model"

    def set_up(self) -> None:
        side = self.processor.image_processor.max_image_size["longest_edge"]
        self.input_size = Size(side, side)
        self.end_tokens = [self.tokenizer.convert_tokens_to_ids("<end_of_utterance>")]
        self.fixed_grid = not self.processor.image_processor.do_image_splitting
        self._layout = lru_cache(maxsize=2)(self._measure_layout)

    def stock_features(self, inputs: Any) -> Tensor:
        output = self.stock.model.get_image_features(inputs.pixel_values, inputs.pixel_attention_mask)
        return torch.cat(list(output.pooler_output))

    def _measure_layout(self, size: Size) -> _Layout:
        """Ask the processor for each size on the way, so that its rounding rules are not copied here."""
        processor, device = self.processor.image_processor, self.hardware.device
        resample = self.resample
        blank: Any = torch.zeros(3, *size, dtype=torch.uint8)
        if processor.backend == "pil":  # The default where torchvision has no Lanczos filter.
            blank = blank.numpy()
        resampling = Resampling.identity(size)
        if processor.do_resize:
            blank = processor.resize(blank, processor.size, Image.Resampling.NEAREST)
            resampling = resampling.resize(Size(*blank.shape[1:]), resample)
        tiled = None
        if processor.do_image_splitting:
            blank = processor.resize_for_vision_encoder(blank, self.input_size.height, Image.Resampling.NEAREST)
            resampling = resampling.resize(Size(*blank.shape[1:]), resample)
            if resampling.size != self.input_size:
                tiled = Resampler([resampling], device)
        whole = Resampler([resampling.resize(self.input_size, resample)], device)
        return _Layout(whole, tiled)

    def twin(self, x: Tensor) -> Tensor:
        layout, side = self._layout(Size(*x.shape[2:])), self.input_size.height
        views = layout.whole(x)
        if layout.tiled:
            tiles = layout.tiled(x)[0].unfold(1, side, side).unfold(2, side, side)
            views = torch.cat([tiles.flatten(1, 2).transpose(0, 1), views])
        return self.normalise(views)[None]

    def _encode(self, views: Tensor) -> Tensor:
        model = self.tuned.model
        with self.hardware.autocast():
            features: Tensor = model.connector(model.vision_model(pixel_values=views).last_hidden_state)
        return features

    def encode(self, x: Tensor) -> Tensor:
        views = self.twin(x)[0]
        # Keep the activations of as many tiles as a third of the memory holds; recompute the others'.
        kept = max(1, self.hardware.memory // 3 // _BYTES_PER_TILE)
        features = [self._encode(views[:kept])]
        return torch.cat(
            features + [recomputed(self._encode, view[None], use_reentrant=False) for view in views[kept:]]
        )
