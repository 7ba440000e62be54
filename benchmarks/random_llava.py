"""A LLaVA checkpoint with random weights, of any size, that needs no download. The tests use it too."""

from typing import Any

import tokenizers
import torch
import transformers as hf
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

from workbench import paths

_CHAT = (
    "{% for m in messages %}{{ m.role.upper() + ': ' }}"
    "{% for c in m.content %}{{ '<image>\n' if c.type == 'image' else c.text + ' ' }}{% endfor %}{% endfor %}"
    "{{ 'ASSISTANT:' if add_generation_prompt }}"
)


def tokenizer(kind: str, around: str, *more: str, size: int = 500, **named: Any) -> Any:
    """`kind` is "bytes", as in OPT and Qwen, or "pieces", as in Llama and T5."""
    core = tokenizers.Tokenizer(models.BPE(unk_token="<unk>"))
    if kind == "bytes":
        core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    else:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        core.decoder = decoders.Metaspace(prepend_scheme="first")
    alphabet = [*pre_tokenizers.ByteLevel.alphabet(), "\n"]
    special = ["<pad>", "<s>", "</s>", "<unk>", *more]
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator((paths.PROMPTS / "train.csv").read_text().splitlines(), trainer)
    core.post_processor = processors.TemplateProcessing(around, special_tokens=[("<s>", 1), ("</s>", 2)])
    tokens = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, **tokens | named)


def llava(vision: dict[str, Any], text: dict[str, Any], dtype: torch.dtype, words: int = 500) -> tuple[Any, Any]:
    """The model and its processor. `text` departs from Llama-7B."""
    pieces, side = tokenizer("pieces", "<s> $A", "<image>", size=words), vision["image_size"]
    pictures = hf.CLIPImageProcessor(size={"shortest_edge": side}, crop_size={"height": side, "width": side})
    processor = hf.LlavaProcessor(pictures, pieces, 14, "default", _CHAT, num_additional_image_tokens=1)
    config = hf.LlavaConfig(
        vision_config=vision | {"model_type": "clip_vision_model", "patch_size": 14},
        text_config={"model_type": "llama", "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2} | text,
        image_token_index=4,
    )
    return hf.AutoModelForImageTextToText.from_config(config, dtype=dtype), processor
