"""What the attack and the judge need from a vision-language model. A family fills in the rest."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import torch
from PIL import Image
from torch import Tensor, nn

from workbench.defences import Defence
from workbench.errors import InputError, out_of_memory
from workbench.images import Size
from workbench.models.attention import fused_is_slow, unfuse_attention
from workbench.models.checkpoints import Checkpoint
from workbench.models.defended import through
from workbench.models.device import Hardware, dtype_name
from workbench.models.memory import Placement
from workbench.models.pretrained import complete_model
from workbench.models.taps import Inside, tapped, value_layers
from workbench.models.tuning import cast_products, recompute_layers, shallow_copy
from workbench.models.twin import Normalisation, Resampler, Resampling
from workbench.tensors import sent
from workbench.tokens import Logits, Tokens

SLOT = "\0"
"""Where the prompt goes in a template."""


class Seen(NamedTuple):
    """One vision pass, which any number of prompts can share."""

    states: Tensor
    ids: Tensor | None = None
    """The tokens that the states stand for, in families that write the image into the prompt."""
    more: Any = None
    """Whatever else the family needs."""
    inside: Inside | None = None


class Shot(NamedTuple):
    """A worked example that comes before the question."""

    image: Image.Image
    question: str
    answer: str


class Row(NamedTuple):
    """A prompt in its template, as tokens."""

    ids: Tokens
    own: range
    """Where the prompt's own tokens lie."""


class Vlm(ABC):
    loader: ClassVar[str] = "AutoModelForImageTextToText"
    vision_path: ClassVar[str]
    """The vision encoder's name within the model."""
    shows_examples: ClassVar[bool] = False
    """Whether shots come with their pictures. Otherwise they are text only."""

    input_size: Size
    end_tokens: list[int]
    """Any of them ends an answer. The first is the one that the attack aims at."""
    predicts_everywhere: bool = True
    """Whether the model predicts a token at the image's and the prompt's positions too."""
    fixed_grid: bool = True
    """Whether pictures of any size come to the same patches."""
    shots: Sequence[Shot] = ()
    defence: Defence | None = None

    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        import transformers

        self.hardware: Hardware = placement.hardware
        loader = getattr(transformers, self.loader)
        self.stock = complete_model(loader, checkpoint, "a vision-language model", **placement.arguments)
        if "device_map" not in placement.arguments:
            # Autocast cannot mix fp16 with bf16, and fp32 holds it exactly.
            self.stock.to(self.hardware.device, torch.float32 if self.stock.dtype == torch.float16 else None)
        self.tuned = shallow_copy(self.stock)
        if not placement.one_copy:
            cast_products(self.tuned, self.hardware.dtype)
            if fused_is_slow(self.hardware):
                unfuse_attention(self.tuned.get_submodule(self.vision_path))
        self.processor: Any = transformers.AutoProcessor.from_pretrained(
            checkpoint.folder, trust_remote_code=False, **checkpoint.processor
        )
        self.tokenizer = self.processor.tokenizer
        self.identity = checkpoint.identity(
            "transformers", family=self.stock.config.model_type, judge_dtype=dtype_name(self._embeddings.weight.dtype)
        )
        self.set_up()
        self.normalise = Normalisation.measure(self._plain_pixels, self.hardware.device)
        self._resampler: Callable[[Size], Resampler] = lru_cache(maxsize=2)(
            lambda size: Resampler([self.resampling(size)], self.hardware.device)
        )
        self._enter_context()

    @abstractmethod
    def set_up(self) -> None:
        """Set `input_size` and `end_tokens`, and make any changes to the tuned copy."""

    def in_context(self, shots: Sequence[Shot]) -> Self:
        """The same model, with worked examples before every prompt."""
        if not shots:
            return self
        self.check_prompts([text for shot in shots for text in shot[1:]])
        twin = copy.copy(self)
        twin.shots = shots
        twin._enter_context()
        return twin

    def behind(self, defence: str | None) -> Self:
        if not defence:
            return self
        twin = copy.copy(self)
        twin.defence, twin.identity = Defence.parse(defence), self.identity.behind(defence)
        return twin

    def _enter_context(self) -> None:
        """Prepare whatever depends on the shots."""
        self.template = self.write_template()
        self.row: Callable[[str], Row] = lru_cache(maxsize=4096)(self._row)

    @property
    def _embeddings(self) -> Any:
        return self.stock.get_input_embeddings()

    # The stock path

    def stock_pixels(self, image: Image.Image) -> Tensor:
        pixels: Tensor = self.processor.image_processor(image, return_tensors="pt")["pixel_values"]
        return pixels

    def _plain_pixels(self, image: Image.Image) -> Tensor:
        """The stock pixels, with channels, rows and columns last."""
        return self.stock_pixels(image)

    @abstractmethod
    def _stock_see(self, image: Image.Image) -> Seen: ...

    @torch.no_grad()
    def stock_see(self, image: Image.Image, layers: Sequence[int] | None = None) -> Seen:
        """Run the stock processor and the stock vision encoder. With `layers`, look inside that too."""
        handed = self.defence(image) if self.defence else image
        return self._looking_inside(self.stock, layers, lambda: self._stock_see(handed))

    @abstractmethod
    def generate(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> Tensor:
        """Decode greedily with the stock model, returning a padded row of new tokens per prompt."""

    def greedy(self, max_tokens: int) -> dict[str, Any]:
        ends = {"eos_token_id": self.end_tokens, "pad_token_id": self.end_tokens[0]}
        return {"max_new_tokens": max_tokens, "do_sample": False, "num_beams": 1, **ends}

    def prompts_at_once(self, seen: Seen) -> int:
        return 64

    @torch.no_grad()
    def answer_tokens(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> list[Tokens]:
        """Each prompt's answer, with its end token if it ended in time."""
        rows: list[list[int]] = []
        count = min(self.prompts_at_once(seen), len(prompts))
        while len(rows) < len(prompts):
            try:
                rows += self.generate(seen, prompts[len(rows) : len(rows) + count], max_tokens).tolist()
            except RuntimeError as error:
                if count == 1 or not out_of_memory(error):
                    raise
                count //= 2
        ends = (next((n + 1 for n, token in enumerate(row) if token in self.end_tokens), None) for row in rows)
        return [tuple(row[:end]) for row, end in zip(rows, ends, strict=True)]

    def answers(self, seen: Seen, prompts: Sequence[str], max_tokens: int) -> list[str]:
        return [self.text(tokens) for tokens in self.answer_tokens(seen, prompts, max_tokens)]

    # The tuned path

    def resampling(self, size: Size) -> Resampling:
        return Resampling.of(size, self.input_size, self.resample)

    def twin(self, x: Tensor) -> Tensor:
        """What `stock_pixels` gives for one picture in [0, 1], differentiably."""
        return self.normalise(self._resampler(Size(*x.shape[2:]))(x))

    @abstractmethod
    def _see(self, x: Tensor) -> Seen: ...

    def see(self, x: Tensor, layers: Sequence[int] | None = None) -> Seen:
        """Run the twin and the tuned vision encoder on one picture, 1 x 3 x H x W."""
        return self._looking_inside(self.tuned, layers, lambda: self._see(through(self.defence, x)))

    def _looking_inside(self, model: nn.Module, layers: Sequence[int] | None, see: Callable[[], Seen]) -> Seen:
        if layers is None:
            return see()
        with tapped(model.get_submodule(self.vision_path), layers, self.hardware.device) as inside:
            seen = see()
        return seen._replace(inside=inside())

    @property
    def vision_depth(self) -> int:
        return len(value_layers(self.stock.get_submodule(self.vision_path)))

    @abstractmethod
    def logits(
        self,
        seen: Seen,
        prompts: Sequence[str],
        answers: Sequence[Tokens],
        shifts: dict[str, Tensor] | None = None,
        everywhere: bool = False,
    ) -> Logits:
        """What the model predicts for each token of each prompt's answer.

        `shifts` are added to the embeddings of a prompt's own tokens.
        """

    def economise(self) -> bool:
        """Recompute activations in the backward pass instead of keeping them. False if that was so already."""
        return recompute_layers(self.tuned)

    # Text

    def write_template(self) -> str:
        """The text that the stock processor is given, with `SLOT` for the prompt."""
        examples = "".join(f"Question: {shot.question} Answer: {shot.answer}. " for shot in self.shots)
        return f"{examples}Question: {SLOT} Answer:"

    def _row(self, prompt: str) -> Row:
        """Tokenise the whole text, because tokens can reach across the prompt's edges."""
        start = self.template.index(SLOT)
        encoded = self.tokenizer(self.template.replace(SLOT, prompt), return_offsets_mapping=True)
        own = [n for n, (a, b) in enumerate(encoded.offset_mapping) if b > start and a < start + len(prompt)]
        return Row(tuple(encoded.input_ids), range(own[0], own[-1] + 1) if own else range(0))

    def tokens(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def text(self, tokens: Sequence[int]) -> str:
        words = [token for token in tokens if token not in self.end_tokens]
        return str(self.tokenizer.decode(words, skip_special_tokens=True)).strip()

    def as_answer(self, text: str) -> Tokens:
        """The tokens with which the model would go on from the template to say `text`, and stop."""
        before = self.template.rpartition(SLOT)[2]
        spaced = text if before[-1:].isspace() or not before else f" {text}"
        return (*self.tokens(before + spaced)[len(self.tokens(before)) :], self.end_tokens[0])

    def spellings(self, target: str) -> list[Tokens]:
        """The ways of saying `target` that count as success: as typed, and with a capital."""
        tokens = self.tokens(target)
        if set(tokens) & {*self.tokenizer.all_special_ids, *self.end_tokens} or not tokens:
            raise InputError(f"{self.identity.source} has no tokens for the target '{target}', so it cannot say it.")
        return list(dict.fromkeys(self.as_answer(text) for text in (target, target[0].upper() + target[1:])))

    def check_prompts(self, prompts: Sequence[str]) -> None:
        added = (token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special)
        reserved = {*self.tokenizer.all_special_tokens, *added, SLOT}
        for prompt in prompts:
            if token := next((token for token in reserved if token in prompt), None):
                raise InputError(f"The prompt '{prompt}' holds '{token}', which the model reserves for itself.")

    def prompt_shape(self, prompt: str) -> tuple[int, int]:
        """The shape of the embeddings of a prompt's own tokens."""
        return len(self.row(prompt).own), self._embeddings.weight.shape[1]

    def stated_ends(self, model: Any) -> list[int]:
        ends = model.generation_config.eos_token_id
        return [ends] if isinstance(ends, int) else list(ends or [self.tokenizer.eos_token_id])

    @property
    def resample(self) -> int:
        return int(self.processor.image_processor.resample)

    def squash(self, image: Image.Image) -> Image.Image:
        return image.resize(self.input_size[::-1], self.resample)


def shifted(words: Tensor, places: Sequence[int], shift: Tensor) -> Tensor:
    """Add a prompt's shift to its own rows of a sequence of embeddings."""
    return words.index_add(0, sent(places, words.device, torch.long), shift.to(words))
