"""SmolVLM: the image is written into the start of the prompt, as one view or as tiles."""

import inspect
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint as recomputed

from workbench.images import Size
from workbench.models.checkpoints import Checkpoint
from workbench.models.device import Hardware
from workbench.models.packing import attention_bias, pack
from workbench.models.twin import Resampler, Resampling
from workbench.models.vlm import Seen, Tokens, Vlm

_CACHED_TOKENS = 20_000
_BYTES_PER_TILE = 700 * 2**20


class _Layout(NamedTuple):
    """How the processor treats a picture of one size."""

    whole: Resampler
    tiled: Resampler | None
    ids: Tensor


class SmolVlm(Vlm):
    def __init__(self, checkpoint: Checkpoint, hardware: Hardware) -> None:
        from transformers import AutoModelForImageTextToText

        super().__init__(checkpoint, hardware, AutoModelForImageTextToText)
        side = self.processor.image_processor.max_image_size["longest_edge"]
        self.input_size = Size(side, side)
        self.end_token = self.tokenizer.convert_tokens_to_ids("<end_of_utterance>")
        message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "\0"}]}
        self._head, tail = self.processor.apply_chat_template([message], add_generation_prompt=True).split("\0")
        self._tail = self.tokens(tail)
        self._layout = lru_cache(maxsize=2)(self._measure_layout)

    def as_answer(self, text: str) -> Tokens:
        return super().as_answer(" " + text)

    def _process(self, image: Image.Image) -> Any:
        return self.processor(text=self._head, images=[image], return_tensors="pt").to(self.hardware.device)

    def _write_in(self, ids: Tensor, features: Tensor) -> Seen:
        states = self.stock.get_input_embeddings()(ids)
        slots = ids == self.stock.config.image_token_id
        return Seen(states.masked_scatter(slots[:, None], features.to(states.dtype)), ids)

    @torch.no_grad()
    def stock_see(self, image: Image.Image) -> Seen:
        inputs = self._process(image)
        output = self.stock.model.get_image_features(inputs.pixel_values, inputs.pixel_attention_mask)
        return self._write_in(inputs.input_ids[0], torch.cat(list(output.pooler_output)))

    def prompts_at_once(self, seen: Seen) -> int:
        return max(1, min(super().prompts_at_once(seen), _CACHED_TOKENS // len(seen.states)))

    def generate(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> Tensor:
        """Read the image's tokens once, and let stock `generate` go on from their cache."""
        assert seen.ids is not None
        decoder = self.stock.model.text_model
        cache_name = "cache" if "cache" in inspect.signature(decoder.forward).parameters else "past_key_values"
        cache = decoder(inputs_embeds=seen.states[None], use_cache=True)[cache_name]
        cache.batch_repeat_interleave(len(prompts))
        rows = [list(self.tokens(prompt) + self._tail) for prompt in prompts]
        rest = self.tokenizer.pad({"input_ids": rows}, padding_side="left", return_tensors="pt").to(seen.ids.device)
        ids = torch.cat([seen.ids.expand(len(rows), -1), rest.input_ids], 1)
        output: Tensor = self.stock.generate(
            input_ids=ids,
            attention_mask=F.pad(rest.attention_mask, (len(seen.ids), 0), value=1),
            max_new_tokens=max_tokens,
            do_sample=False,
            **{cache_name: cache},
        )
        return output[:, ids.shape[1] :]

    def _measure_layout(self, size: Size) -> _Layout:
        """Ask the processor for each size on the way, so that its rounding rules are not copied here."""
        processor, device = self.processor.image_processor, self.hardware.device
        resample = int(processor.resample)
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
        return _Layout(whole, tiled, self._process(Image.new("RGB", size[::-1])).input_ids[0])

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

    def see(self, x: Tensor) -> Seen:
        views = self.twin(x)[0]
        # Keep the activations of as many tiles as a third of the memory holds; recompute the others'.
        kept = max(1, self.hardware.memory // 3 // _BYTES_PER_TILE)
        features = [self._encode(views[:kept])]
        features += [recomputed(self._encode, view[None], use_reentrant=False) for view in views[kept:]]
        return self._write_in(self._layout(Size(*x.shape[2:])).ids, torch.cat(features))

    def logits(
        self, seen: Seen, prompts: Sequence[str], answers: Sequence[Tokens], shifts: dict[str, Tensor] | None = None
    ) -> Tensor:
        """Run the image and every prompt as one sequence, in which no prompt sees another."""
        device, start = self.hardware.device, len(seen.states)
        rows = [self.tokens(p) + self._tail + answer[:-1] for p, answer in zip(prompts, answers, strict=True)]
        packed = pack(rows, prompts if shifts else [None] * len(rows), device)
        words = self.tuned.get_input_embeddings()(packed.ids)
        for prompt, shift in (shifts or {}).items():
            own = packed.paths[prompts.index(prompt)][: len(shift)]
            words = words.index_add(0, torch.tensor(own, device=device), shift.to(words.dtype))
        allowed = torch.ones((start + len(words),) * 2, dtype=torch.bool, device=device).tril()
        allowed[start:, start:] = packed.ancestors
        wanted = [start + i for path, answer in zip(packed.paths, answers, strict=True) for i in path[-len(answer) :]]
        with self.hardware.autocast():
            states = self.tuned.model.text_model(
                inputs_embeds=torch.cat([seen.states, words])[None],
                attention_mask=attention_bias(allowed, self.hardware.dtype),
                position_ids=torch.cat([torch.arange(start, device=device), start + packed.positions])[None],
                use_cache=False,
            ).last_hidden_state[0]
            logits: Tensor = self.tuned.lm_head(states[wanted])
        return logits.float()
