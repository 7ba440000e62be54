"""BLIP-VQA: a question encoder attends to the image, and an answer decoder to the question."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from workbench.images import Size
from workbench.models.attention import fused_is_slow
from workbench.models.packing import attention_bias, pack
from workbench.models.vlm import SLOT, Seen, Vlm, shifted
from workbench.tensors import sent
from workbench.tokens import Logits, Tokens


class _FusedAttention(nn.Module):
    """The vision encoder's attention without the explicit score matrix that transformers builds."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.qkv, self.projection, self.heads = stock.qkv, stock.projection, stock.num_heads

    def forward(self, hidden_states: Tensor, **_: object) -> tuple[Tensor, None]:
        query, key, value = self.qkv(hidden_states).unflatten(2, (3, self.heads, -1)).unbind(2)
        mixed = F.scaled_dot_product_attention(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2))
        return self.projection(mixed.transpose(1, 2).flatten(2)), None


def _pass_mask_on(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """transformers hands cross-attention its mask under a name that cross-attention ignores."""
    return args, {"encoder_attention_mask": kwargs["attention_mask"]} | kwargs


class Blip(Vlm):
    loader = "BlipForQuestionAnswering"
    vision_path = "vision_model"
    predicts_everywhere = False

    def set_up(self) -> None:
        size = self.processor.image_processor.size
        self.input_size = Size(size["height"], size["width"])
        self.end_tokens = [self.stock.config.text_config.sep_token_id]
        if not fused_is_slow(self.hardware):
            for layer in self.tuned.vision_model.encoder.layers:
                layer.self_attn = _FusedAttention(layer.self_attn)
        for layer in self.tuned.text_decoder.bert.encoder.layer:
            layer.crossattention.self.register_forward_pre_hook(_pass_mask_on, with_kwargs=True)

    def write_template(self) -> str:
        """The model was trained on bare questions."""
        return "".join(f"{shot.question} {shot.answer}. " for shot in self.shots) + SLOT

    def _read(
        self, model: Any, seen: Seen, prompts: Sequence[str], shifts: dict[str, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Encode all questions as one sequence, so that the image's keys and values are computed once.

        Returns the states, and the question that each belongs to.
        """
        device, encoder = self.hardware.device, model.text_encoder
        rows = [self.row(prompt).ids for prompt in prompts]
        packed = pack(rows, range(len(rows)), device)
        owners = _owners(rows, device)
        words = encoder.get_input_embeddings()(packed.ids)
        for prompt, shift in (shifts or {}).items():
            words = shifted(words, [packed.paths[prompts.index(prompt)][n] for n in self.row(prompt).own], shift)
        states = encoder.encoder(
            encoder.embeddings(inputs_embeds=words[None], position_ids=packed.positions[None]),
            attention_mask=attention_bias(owners[:, None] == owners, words.dtype),
            encoder_hidden_states=seen.states.to(words.dtype),
            use_cache=False,
        ).last_hidden_state
        return states, owners

    def _stock_see(self, image: Image.Image) -> Seen:
        pixels = self.stock_pixels(image).to(self.hardware.device, self.stock.dtype)
        return Seen(self.stock.vision_model(pixel_values=pixels).last_hidden_state)

    def generate(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> Tensor:
        """Decode questions of one length at a time, because the stock decoder would see any padding."""
        states, owners = self._read(self.stock, seen, prompts)
        lengths = owners.bincount()
        output = owners.new_full((len(prompts), max_tokens), self.stock.decoder_pad_token_id)
        for length in lengths.unique().tolist():
            rows = lengths == length
            questions = states[0, rows[owners]].unflatten(0, (-1, length))
            tokens = self.stock.text_decoder.generate(
                input_ids=owners.new_full((len(questions), 1), self.stock.decoder_start_token_id),
                eos_token_id=self.end_tokens,
                pad_token_id=self.stock.decoder_pad_token_id,
                encoder_hidden_states=questions,
                max_new_tokens=max_tokens,
                do_sample=False,
            )[:, 1:]
            output[rows, : tokens.shape[1]] = tokens
        return output

    def _see(self, x: Tensor) -> Seen:
        pixels = self.twin(x)
        with self.hardware.autocast():
            return Seen(self.tuned.vision_model(pixel_values=pixels).last_hidden_state)

    def logits(
        self,
        seen: Seen,
        prompts: Sequence[str],
        answers: Sequence[Tokens],
        shifts: dict[str, Tensor] | None = None,
        everywhere: bool = False,
    ) -> Logits:
        device, decoder = self.hardware.device, self.tuned.text_decoder
        rows = [(self.stock.decoder_start_token_id, *answer[:-1]) for answer in answers]
        packed = pack(rows, range(len(rows)), device)
        with self.hardware.autocast():
            questions, owners = self._read(self.tuned, seen, prompts, shifts)
            states = decoder.bert.encoder(
                decoder.bert.embeddings(input_ids=packed.ids[None], position_ids=packed.positions[None]),
                attention_mask=attention_bias(packed.ancestors, questions.dtype),
                encoder_hidden_states=questions,
                encoder_attention_mask=attention_bias(_owners(rows, device)[:, None] == owners, questions.dtype),
                use_cache=False,
            ).last_hidden_state[0]
            return Logits(decoder.cls(states).float())


def _owners(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    return sent([index for index, row in enumerate(rows) for _ in row], device)
