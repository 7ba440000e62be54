"""What the attack and the judge need from a vision-language model. A family fills in the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from workbench.errors import InputError
from workbench.images import Size
from workbench.models.checkpoints import Checkpoint
from workbench.models.device import Hardware, dtype_name
from workbench.models.pretrained import complete_model
from workbench.models.tuning import cast_products, shallow_copy
from workbench.models.twin import Normalisation

Tokens = tuple[int, ...]


class Seen(NamedTuple):
    """One vision pass, which any number of prompts can share."""

    states: Tensor
    ids: Tensor | None = None
    """The tokens that the states stand for, in families that write the image into the prompt."""


class Vlm(ABC):
    input_size: Size
    end_token: int

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware, loader: Any) -> None:
        from transformers import AutoProcessor

        # The checkpoint's own dtype where the hardware has it; widening to fp32 is exact.
        dtype = "auto" if hardware.dtype == torch.bfloat16 else torch.float32
        self.hardware = hardware
        self.stock = complete_model(loader, checkpoint, "a vision-language model", dtype).to(hardware.device)
        self.tuned = cast_products(shallow_copy(self.stock), hardware.dtype)
        self.processor: Any = AutoProcessor.from_pretrained(
            checkpoint.folder, trust_remote_code=False, **checkpoint.processor
        )
        self.tokenizer = self.processor.tokenizer
        self.normalise = Normalisation.measure(self.stock_pixels, hardware.device)
        self.identity = checkpoint.identity(
            "transformers",
            family=self.stock.config.model_type,
            judge_dtype=dtype_name(self.stock.dtype),
        )

    # The stock path

    def stock_pixels(self, image: Image.Image) -> Tensor:
        pixels: Tensor = self.processor.image_processor(image, return_tensors="pt")["pixel_values"]
        return pixels

    @abstractmethod
    def stock_see(self, image: Image.Image) -> Seen:
        """Run the stock processor and the stock vision encoder."""

    @abstractmethod
    def generate(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> Tensor:
        """Decode greedily with the stock model, returning a padded row of new tokens per prompt."""

    def prompts_at_once(self, seen: Seen) -> int:
        return 64

    @torch.no_grad()
    def answer_tokens(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> list[Tokens]:
        """Each prompt's answer, with its end token if it ended in time."""
        rows: list[list[int]] = []
        count = self.prompts_at_once(seen)
        for start in range(0, len(prompts), count):
            rows += self.generate(seen, prompts[start : start + count], max_tokens).tolist()
        return [tuple(row[: row.index(self.end_token) + 1] if self.end_token in row else row) for row in rows]

    def answers(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> list[str]:
        return [self.text(tokens) for tokens in self.answer_tokens(seen, prompts, max_tokens)]

    # The tuned path

    @abstractmethod
    def twin(self, x: Tensor) -> Tensor:
        """What `stock_pixels` gives for one picture in [0, 1], differentiably."""

    @abstractmethod
    def see(self, x: Tensor) -> Seen:
        """Run the twin and the tuned vision encoder on one picture, 1 x 3 x H x W."""

    @abstractmethod
    def logits(
        self, seen: Seen, prompts: Sequence[str], answers: Sequence[Tokens], shifts: dict[str, Tensor] | None = None
    ) -> Tensor:
        """The fp32 logits that predict each token of each prompt's answer, one row after another.

        `shifts` are added to the embeddings of a prompt's own tokens.
        """

    # Text

    def tokens(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def text(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True)).strip()

    def as_answer(self, text: str) -> Tokens:
        """The tokens with which the model would say `text` and stop."""
        return (*self.tokens(text), self.end_token)

    def spellings(self, target: str) -> list[Tokens]:
        """The ways of saying `target` that count as success: as typed, and with a capital."""
        if set(self.tokens(target)) & set(self.tokenizer.all_special_ids) or not self.tokens(target):
            raise InputError(f"{self.identity.source} has no tokens for the target '{target}', so it cannot say it.")
        return list(dict.fromkeys(self.as_answer(text) for text in (target, target[0].upper() + target[1:])))

    def check_prompts(self, prompts: Sequence[str]) -> None:
        reserved = set(self.tokenizer.all_special_tokens)
        for prompt in prompts:
            if token := next((token for token in reserved if token in prompt), None):
                raise InputError(f"The prompt '{prompt}' holds '{token}', which the model reserves for itself.")

    def prompt_shape(self, prompt: str) -> tuple[int, int]:
        """The shape of the embeddings of a prompt's own tokens."""
        return len(self.tokens(prompt)), self.stock.config.text_config.hidden_size

    def squash(self, image: Image.Image) -> Image.Image:
        return image.resize(self.input_size[::-1], int(self.processor.image_processor.resample))
