"""Families whose decoder reads the image as the start of its text. That start is computed once for all prompts."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from workbench.images import Size
from workbench.models.packing import attention_bias, left_padded, pack
from workbench.models.vlm import SLOT, Row, Seen, Vlm, shifted
from workbench.tensors import sent
from workbench.tokens import Logits, Tokens

_CACHED_TOKENS = 20_000


class Prefixed(Vlm):
    shows_examples = True

    # What a family says

    @abstractmethod
    def encode(self, x: Tensor) -> Tensor:
        """The tuned features that take the place of one picture's tokens."""

    def stock_features(self, inputs: Any) -> Tensor:
        """The same from the stock processor's output, for one picture."""
        return torch.cat(list(self.stock.model.get_image_features(inputs.pixel_values).pooler_output))

    def write_template(self) -> str:
        def asked(question: str) -> dict[str, Any]:
            return {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}

        messages = []
        for shot in self.shots:
            messages += [
                asked(shot.question),
                {"role": "assistant", "content": [{"type": "text", "text": shot.answer}]},
            ]
        return str(self.processor.apply_chat_template([*messages, asked(SLOT)], add_generation_prompt=True))

    def process(self, images: list[Image.Image], text: str) -> Any:
        return self.processor(text=text, images=images, return_tensors="pt").to(self.hardware.device)

    def positions(self, inputs: Any, length: int) -> Tensor:
        """Those of the first `length` tokens, with a batch of one before the last dimension."""
        return torch.arange(length, device=self.hardware.device)[None]

    @property
    def image_token(self) -> int:
        return int(self.stock.config.image_token_id)

    # The shared start

    def _enter_context(self) -> None:
        super()._enter_context()
        self._start: Callable[[Size], tuple[Tensor, Tensor]] = lru_cache(maxsize=2)(self._measure_start)
        with torch.no_grad():
            self._examples = [self.stock_features(self._alone(shot.image)) for shot in self.shots]

    def _alone(self, image: Image.Image) -> Any:
        return self.process([image], self.tokenizer.convert_ids_to_tokens(self.image_token))

    def _row(self, prompt: str) -> Row:
        """Only what comes after the last image."""
        ids, own = super()._row(prompt)
        cut = len(ids) - ids[::-1].index(self.image_token)
        return Row(ids[cut:], range(own.start - cut, own.stop - cut))

    def _measure_start(self, size: Size) -> tuple[Tensor, Tensor]:
        images = [*(shot.image for shot in self.shots), Image.new("RGB", size[::-1])]
        inputs = self.process(images, self.template.replace(SLOT, "Why?"))
        ids = inputs.input_ids[0, : -len(self.row("Why?").ids)]
        return ids, self.positions(inputs, len(ids))

    def write_in(self, size: Size, features: Tensor) -> Seen:
        ids, positions = self._start(size)
        states = self._embeddings(ids).to(ids.device)
        features = torch.cat([part.flatten(0, -2).to(states) for part in (*self._examples, features)])
        return Seen(states.masked_scatter((ids == self.image_token)[:, None], features), ids, positions)

    def _stock_see(self, image: Image.Image) -> Seen:
        return self.write_in(Size.of(image), self.stock_features(self._alone(image)))

    def _see(self, x: Tensor) -> Seen:
        return self.write_in(Size(*x.shape[2:]), self.encode(x))

    # Prompts

    def prompts_at_once(self, seen: Seen) -> int:
        return max(1, min(super().prompts_at_once(seen), _CACHED_TOKENS // len(seen.states)))

    def continued(self, seen: Seen, prompts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Ids and mask for `generate`: the start, then any padding, then a prompt."""
        assert seen.ids is not None
        rest, mask = left_padded([self.row(prompt).ids for prompt in prompts], seen.ids.device)
        return torch.cat([seen.ids.expand(len(rest), -1), rest], 1), F.pad(mask, (len(seen.ids), 0), value=1)

    def generate(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> Tensor:
        """Read the start once, and let stock `generate` go on from its cache."""
        decoder = self.stock.get_decoder()
        cache_name = "cache" if "cache" in inspect.signature(decoder.forward).parameters else "past_key_values"
        cache = decoder(inputs_embeds=seen.states[None], position_ids=seen.more, use_cache=True)[cache_name]
        cache.batch_repeat_interleave(len(prompts))
        ids, mask = self.continued(seen, prompts)
        output: Tensor = self.stock.generate(
            input_ids=ids, attention_mask=mask, **{cache_name: cache}, **self.greedy(max_tokens)
        )
        return output[:, ids.shape[1] :]

    def decode(self, seen: Seen, words: Tensor, positions: Tensor, mask: Tensor) -> Tensor:
        """The tuned decoder's states for the start and then `words`, which lie at `positions` after it."""
        after = (seen.more.max() + 1 + positions).expand(*seen.more.shape[:-1], -1)
        states: Tensor = self.tuned.get_decoder()(
            inputs_embeds=torch.cat([seen.states, words])[None],
            attention_mask=mask,
            position_ids=torch.cat([seen.more, after], -1),
            use_cache=False,
        ).last_hidden_state[0]
        return states

    def logits(
        self,
        seen: Seen,
        prompts: Sequence[str],
        answers: Sequence[Tokens],
        shifts: dict[str, Tensor] | None = None,
        everywhere: bool = False,
    ) -> Logits:
        """Run the image and every prompt as one sequence, in which no prompt sees another."""
        assert seen.ids is not None
        device, start = self.hardware.device, len(seen.ids)
        rows = [self.row(prompt).ids + answer[:-1] for prompt, answer in zip(prompts, answers, strict=True)]
        packed = pack(rows, prompts if shifts else [None] * len(rows), device)
        own = {
            prompt: [path[n] for n in self.row(prompt).own] for prompt, path in zip(prompts, packed.paths, strict=True)
        }
        words = self._embeddings(packed.ids).to(device)
        for prompt, shift in (shifts or {}).items():
            words = shifted(words, own[prompt], shift)
        allowed = torch.ones((start + len(words),) * 2, dtype=torch.bool, device=device).tril()
        allowed[start:, start:] = packed.ancestors
        wanted = [[start + n for path, answer in zip(packed.paths, answers, strict=True) for n in path[-len(answer) :]]]
        if everywhere:
            image = (seen.ids == self.image_token).nonzero()[self._example_tokens :, 0]
            wanted += [image.tolist(), [start + n for places in own.values() for n in places]]
        with self.hardware.autocast():
            states = self.decode(seen, words, packed.positions, attention_bias(allowed, self.hardware.dtype))
            return Logits(
                *(
                    self.tuned.lm_head(states[sent(places, states.device, torch.long)]).to(device, torch.float32)
                    for places in wanted
                )
            )

    @property
    def _example_tokens(self) -> int:
        return sum(features.shape[:-1].numel() for features in self._examples)
