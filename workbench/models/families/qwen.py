"""Qwen2.5-VL: pictures keep their size, and their tokens have positions in three dimensions."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from workbench.errors import InputError
from workbench.images import Size
from workbench.models.families.prefixed import Prefixed
from workbench.models.twin import Resampling
from workbench.models.vlm import Seen
from workbench.tensors import sent


class Qwen(Prefixed):
    vision_path = "model.visual"
    fixed_grid = False

    def set_up(self) -> None:
        processor = self.processor.image_processor
        self._patch, self._merge = processor.patch_size, processor.merge_size
        self.input_size = self._resized(Size(448, 448))  # It has no fixed size; this is for `squash`.
        turn_end = self.tokenizer.convert_tokens_to_ids("<|im_end|>")
        self.end_tokens = list(dict.fromkeys([turn_end, *self.stated_ends(self.stock)]))

    def _resized(self, size: Size) -> Size:
        try:
            grid = self.processor.image_processor(Image.new("RGB", size[::-1]), return_tensors="pt").image_grid_thw
        except ValueError as error:
            raise InputError(f"Qwen2.5-VL cannot take a picture of {size.width}×{size.height} ({error}).") from error
        return Size(*(self._patch * grid[0, 1:]).tolist())

    def _plain_pixels(self, image: Image.Image) -> Tensor:
        return self.stock_pixels(image)[0].view(3, -1, self._patch)

    def resampling(self, size: Size) -> Resampling:
        return Resampling.of(size, self._resized(size), self.resample)

    def twin(self, x: Tensor) -> Tensor:
        """A row for each patch, twice over in time, with the patches that are later merged next to each other."""
        patch, merge = self._patch, self._merge
        blocks = super().twin(x)[0].unflatten(2, (-1, merge, patch)).unflatten(1, (-1, merge, patch))
        patches: Tensor = blocks.permute(1, 4, 2, 5, 0, 3, 6).flatten(0, 3)
        return patches[:, :, None].expand(-1, -1, self.processor.image_processor.temporal_patch_size, -1, -1).flatten(1)

    def encode(self, x: Tensor) -> Tensor:
        pixels, resampler = self.twin(x), self._resampler(Size(*x.shape[2:]))
        grid = [1, *(side // self._patch for side in resampler.size)]
        with self.hardware.autocast():
            output = self.tuned.model.get_image_features(pixels, sent([grid], x.device))
        return torch.cat(list(output.pooler_output))

    def stock_features(self, inputs: Any) -> Tensor:
        output = self.stock.model.get_image_features(inputs.pixel_values, inputs.image_grid_thw)
        return torch.cat(list(output.pooler_output))

    def positions(self, inputs: Any, length: int) -> Tensor:
        kinds = (inputs.input_ids == self.image_token).int()
        positions: Tensor = self.stock.model.get_rope_index(inputs.input_ids, kinds, inputs.image_grid_thw)[0]
        return positions[..., :length]

    def generate(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> Tensor:
        # This is how the model remembers, from one call to the next, where its cached tokens ended.
        self.stock.model.rope_deltas = (seen.more.max() + 1 - len(seen.states)).expand(len(prompts), 1)
        return super().generate(seen, prompts, max_tokens)
