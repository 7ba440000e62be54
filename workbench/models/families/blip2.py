"""BLIP-2 and InstructBLIP: a Q-Former distils the picture into a few tokens for OPT, Vicuna or Flan-T5."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from workbench.images import Size
from workbench.models.vlm import SLOT, Seen, Vlm, shifted
from workbench.tensors import sent
from workbench.tokens import Logits, Tokens


class Blip2(Vlm):
    vision_path = "vision_model"

    def set_up(self) -> None:
        size, language = self.processor.image_processor.size, self.stock.language_model
        self.input_size = Size(size.height, size.width)
        self.predicts_everywhere = not language.config.is_encoder_decoder
        # With OPT, BLIP-2 was trained to end on a new line. InstructBLIP's config has named a wrong end token.
        newline = self.tokens("\n") if language.config.model_type == "opt" else ()
        self.end_tokens = list(dict.fromkeys([*newline, self.tokenizer.eos_token_id, *self.stated_ends(language)]))

    def as_answer(self, text: str) -> Tokens:
        return super().as_answer(text) if self.predicts_everywhere else (*self.tokens(text), self.end_tokens[0])

    def _stock_see(self, image: Image.Image) -> Seen:
        pixels = self.stock_pixels(image).to(self.hardware.device, self._embeddings.weight.dtype)
        return Seen(self.stock.vision_model(pixel_values=pixels).last_hidden_state)

    def _see(self, x: Tensor) -> Seen:
        pixels = self.twin(x)
        with self.hardware.autocast():
            return Seen(self.tuned.vision_model(pixel_values=pixels).last_hidden_state)

    def queries(self, model: Any, seen: Seen, prompts: Sequence[str]) -> Tensor:
        """The Q-Former's output for each prompt."""
        states: Tensor = model.qformer(query_embeds=model.query_tokens, encoder_hidden_states=seen.states)[0]
        return states.expand(len(prompts), -1, -1)

    def _inputs(
        self,
        model: Any,
        seen: Seen,
        prompts: Sequence[str],
        rows: Sequence[Tokens],
        shifts: dict[str, Tensor],
        side: str,
    ) -> dict[str, Tensor]:
        """Each row's embeddings behind its queries, padded on one side."""
        device = self.hardware.device
        pictures = model.language_projection(self.queries(model, seen, prompts).to(self._embeddings.weight.dtype))
        ids = sent([token for row in rows for token in row], device)
        words = self._embeddings(ids).to(device).split([len(row) for row in rows])
        sequences = [
            torch.cat(
                [picture.to(own), shifted(own, self.row(prompt).own, shifts[prompt]) if prompt in shifts else own]
            )
            for prompt, picture, own in zip(prompts, pictures, words, strict=True)
        ]
        masks = [torch.ones(len(sequence), dtype=torch.long, device=device) for sequence in sequences]
        return {
            "inputs_embeds": pad_sequence(sequences, True, padding_side=side),
            "attention_mask": pad_sequence(masks, True, padding_side=side),
        }

    def generate(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> Tensor:
        rows, side = [self.row(prompt).ids for prompt in prompts], "left" if self.predicts_everywhere else "right"
        inputs = self._inputs(self.stock, seen, prompts, rows, {}, side)
        output: Tensor = self.stock.language_model.generate(**inputs, **self.greedy(max_tokens))
        return output if self.predicts_everywhere else output[:, 1:]

    def logits(
        self,
        seen: Seen,
        prompts: Sequence[str],
        answers: Sequence[Tokens],
        shifts: dict[str, Tensor] | None = None,
        everywhere: bool = False,
    ) -> Logits:
        language, device = self.tuned.language_model, self.hardware.device
        rows = [self.row(prompt).ids for prompt in prompts]
        with self.hardware.autocast():
            if not self.predicts_everywhere:
                start = language.config.decoder_start_token_id
                said = pad_sequence([sent([start, *answer[:-1]], device) for answer in answers], True)
                inputs = self._inputs(self.tuned, seen, prompts, rows, shifts or {}, "right")
                logits = language(**inputs, decoder_input_ids=said, use_cache=False).logits.to(device, torch.float32)
                return Logits(torch.cat([row[: len(answer)] for row, answer in zip(logits, answers, strict=True)]))

            rows = [row + answer[:-1] for row, answer in zip(rows, answers, strict=True)]
            inputs = self._inputs(self.tuned, seen, prompts, rows, shifts or {}, "right")
            states = language.get_decoder()(**inputs, use_cache=False).last_hidden_state
            pictures, words = states.tensor_split([self.stock.config.num_query_tokens], 1)
            wanted = [torch.cat([w[len(r) - len(a) : len(r)] for w, r, a in zip(words, rows, answers, strict=True)])]
            if everywhere:
                own = [states[list(self.row(prompt).own)] for states, prompt in zip(words, prompts, strict=True)]
                wanted += [pictures[0], torch.cat(own)]
            return Logits(*(language.lm_head(states).to(device, torch.float32) for states in wanted))


class InstructBlip(Blip2):
    def queries(self, model: Any, seen: Seen, prompts: Sequence[str]) -> Tensor:
        """Here the Q-Former reads the prompt too, in its own tokens, which CroPA's shifts do not touch."""
        texts = [self.template.replace(SLOT, prompt) for prompt in prompts]
        text = self.processor.qformer_tokenizer(texts, padding=True, padding_side="right", return_tensors="pt")
        text, queries = text.to(self.hardware.device), model.query_tokens.expand(len(prompts), -1, -1)
        states: Tensor = model.qformer(
            input_ids=text.input_ids,
            attention_mask=torch.nn.functional.pad(text.attention_mask, (queries.shape[1], 0), value=1),
            query_embeds=queries,
            encoder_hidden_states=seen.states.to(self._embeddings.weight.dtype).expand(len(prompts), -1, -1),
        )[0]
        return states[:, : queries.shape[1]]
