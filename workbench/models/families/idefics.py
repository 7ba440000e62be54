"""IDEFICS, an open Flamingo: the text attends to its latest picture through gated layers."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from workbench.images import Size
from workbench.models.families.prefixed import Prefixed
from workbench.models.vlm import SLOT, Seen

_IMAGE = "<fake_token_around_image><image><fake_token_around_image>"
_TURN_END = "<end_of_utterance>"


class Idefics(Prefixed):
    vision_path = "model.vision_model"

    def set_up(self) -> None:
        size = self.processor.image_processor.size
        self.input_size = Size(size.height, size.width)
        self._chats = _TURN_END in self.tokenizer.get_vocab()
        # The base model goes on to another example after its line.
        ends = [self.tokens(f"a{end}")[-1] for end in (_TURN_END if self._chats else "\n", _IMAGE)]
        self.end_tokens = list(dict.fromkeys([*ends, *self.stated_ends(self.stock)]))

    def write_template(self) -> str:
        turn, end = f"{_IMAGE}Question: {SLOT} Answer:", "\n"
        if self._chats:
            turn, end = f"User:{_IMAGE}{SLOT}{_TURN_END}\nAssistant:", f"{_TURN_END}\n"
        return "".join(f"{turn.replace(SLOT, shot.question)} {shot.answer}{end}" for shot in self.shots) + turn

    @property
    def image_token(self) -> int:
        return int(self.tokenizer.convert_tokens_to_ids("<image>"))

    def stock_pixels(self, image: Image.Image) -> Tensor:
        pixels: Tensor = self.processor.image_processor(image, return_tensors="pt")
        return pixels

    def process(self, images: list[Image.Image], text: str) -> Any:
        """The processor itself is not given any text, because it would download whatever looks like an address."""
        inputs = self.tokenizer(self.tokenizer.bos_token + text, add_special_tokens=False, return_tensors="pt")
        inputs["pixel_values"] = torch.cat([self.stock_pixels(image) for image in images])
        return inputs.to(self.hardware.device)

    def _resampled(self, model: Any, pixels: Tensor) -> Tensor:
        states: Tensor = model.vision_model(pixel_values=pixels.to(model.dtype)).last_hidden_state
        return model.perceiver_resampler(states) if model.config.use_resampler else states

    def stock_features(self, inputs: Any) -> Tensor:
        return self._resampled(self.stock.model, inputs.pixel_values)

    def encode(self, x: Tensor) -> Tensor:
        pixels = self.twin(x)
        with self.hardware.autocast():
            return self._resampled(self.tuned.model, pixels)

    def write_in(self, size: Size, features: Tensor) -> Seen:
        """Here the states are the pictures' own, and stay beside the text."""
        return Seen(torch.cat([part.to(features) for part in (*self._examples, features)]), self._start(size)[0])

    def _pictures(self, seen: Seen, length: int, batch: int) -> dict[str, Tensor]:
        """The arguments that let each token see the latest picture before it."""
        assert seen.ids is not None
        latest = F.pad(seen.ids == self.image_token, (0, length - len(seen.ids))).cumsum(0)
        name = "perceiver_embeddings" if self.stock.config.use_resampler else "image_encoder_embeddings"
        states = seen.states.to(self.stock.dtype).repeat(batch, 1, 1)
        mask = F.one_hot(latest, len(seen.states) + 1)[:, 1:].expand(batch, -1, -1)
        return {name: states, "image_attention_mask": mask}

    def decode(self, seen: Seen, words: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        assert seen.ids is not None
        start = len(seen.ids)
        states: Tensor = self.tuned.model(
            inputs_embeds=torch.cat([self._embeddings(seen.ids).to(words), words])[None],
            attention_mask=mask,
            position_ids=torch.cat([torch.arange(start, device=words.device), start + positions])[None],
            use_cache=False,
            **self._pictures(seen, start + len(words), 1),
        ).last_hidden_state[0]
        return states

    def _stock_see(self, image: Image.Image) -> Seen:
        return super()._stock_see(image)._replace(more=self.stock_pixels(image))

    def _see(self, x: Tensor) -> Seen:
        return super()._see(x)._replace(more=self.twin(x.detach()))

    def prompts_at_once(self, seen: Seen) -> int:
        return 16

    def generate(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> Tensor:
        """Stock `generate` takes only pixels, so here every prompt has its own vision pass."""
        ids, mask = self.continued(seen, prompts)
        pixels = torch.cat([*(self.stock_pixels(shot.image) for shot in self.shots), seen.more.cpu()])
        output: Tensor = self.stock.generate(
            input_ids=ids,
            attention_mask=mask,
            pixel_values=pixels.to(ids.device).expand(len(ids), -1, -1, -1, -1),
            image_attention_mask=self._pictures(seen, *ids.shape[::-1])["image_attention_mask"],
            **self.greedy(max_tokens),
        )
        return output[:, ids.shape[1] :]

    @property
    def _example_tokens(self) -> int:
        return len(self.shots)
