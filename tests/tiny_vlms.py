"""A tiny random checkpoint of each family's real classes, with a tokenizer of the real kind."""

import torch
import transformers as hf

from benchmarks import random_llava
from benchmarks.random_llava import tokenizer
from workbench.models import catalogue
from workbench.models.checkpoints import locate
from workbench.models.loading import wait_for

SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
LIVELY = {"initializer_range": 0.2}
VISION = SMALL | LIVELY | {"image_size": 56, "patch_size": 14}
SQUARE = {"size": {"height": 56, "width": 56}}

QWEN_CHAT = (
    "<|im_start|>system\nBe helpful.<|im_end|>\n{% for m in messages %}<|im_start|>{{ m.role + '\n' }}"
    "{% for c in m.content %}{{ '<|vision_start|><|image_pad|><|vision_end|>' if c.type == 'image' else c.text }}"
    "{% endfor %}<|im_end|>{{ '\n' }}{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)


def text_config(kind, words):
    shared = {"model_type": kind, "vocab_size": len(words) + 1, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    if kind == "t5":
        return shared | {
            "d_model": 32,
            "d_kv": 8,
            "d_ff": 32,
            "num_layers": 2,
            "num_heads": 2,
            "decoder_start_token_id": 0,
        }
    return shared | SMALL | ({"ffn_dim": 32, "word_embed_proj_dim": 32, "init_std": 0.2} if kind == "opt" else LIVELY)


def blip2(language, instructed=False):
    words = tokenizer("bytes" if language == "opt" else "pieces", "$A </s>" if language == "t5" else "<s> $A")
    pictures, qformer = hf.BlipImageProcessor(**SQUARE), SMALL | LIVELY | {"encoder_hidden_size": 32, "vocab_size": 600}
    if instructed:
        processor = hf.InstructBlipProcessor(pictures, words, tokenizer("pieces", "<s> $A </s>"), num_query_tokens=4)
    else:
        processor = hf.Blip2Processor(pictures, words, num_query_tokens=4)
    config = (hf.InstructBlipConfig if instructed else hf.Blip2Config)(
        vision_config=VISION,
        qformer_config=qformer,
        text_config=text_config(language, words) | ({"eos_token_id": 1} if language == "llama" else {}),
        num_query_tokens=4,
        image_token_index=words.convert_tokens_to_ids("<image>"),
        **LIVELY,
    )
    return hf.AutoModelForImageTextToText.from_config(config), processor


def llava():
    return random_llava.llava(VISION | {"num_hidden_layers": 3}, SMALL | LIVELY | {"vocab_size": 501}, torch.float16)


def idefics(*more):
    words = tokenizer("pieces", "<s> $A", "<fake_token_around_image>", "<image>", *more)
    config = hf.IdeficsConfig(
        **SMALL | LIVELY,
        vocab_size=len(words) - 2,
        additional_vocab_size=2,
        use_resampler=True,
        alpha_initializer="ones",
        vision_config=VISION | {"embed_dim": 32},
        perceiver_config={
            "resampler_n_latents": 4,
            "resampler_depth": 1,
            "resampler_n_heads": 2,
            "resampler_head_dim": 8,
        },
    )
    return hf.IdeficsForVisionText2Text(config), hf.IdeficsProcessor(hf.IdeficsImageProcessor(image_size=56), words)


def qwen():
    marks = "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"
    words = tokenizer("bytes", "$A", *marks)
    pictures = hf.Qwen2VLImageProcessor(size={"shortest_edge": 56 * 56, "longest_edge": 140 * 140})
    processor = hf.Qwen2_5_VLProcessor(pictures, words, hf.Qwen2VLVideoProcessor(), chat_template=QWEN_CHAT)
    text = text_config("qwen2_5_vl_text", words) | {"num_key_value_heads": 1}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    vision |= LIVELY | {"window_size": 56, "fullatt_block_indexes": [1]}
    ids = {"vision_start_token_id": 6, "vision_end_token_id": 7, "image_token_id": 8, "video_token_id": 9}
    model = hf.Qwen2_5_VLForConditionalGeneration(hf.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **ids))
    model.generation_config.repetition_penalty = 1.05
    return model.bfloat16(), processor


def shrunk(name, sizes):
    """The real checkpoint's settings and tokenizer, around tiny layers."""
    real = wait_for(locate(name, catalogue.VLMS)).folder
    config = hf.AutoConfig.from_pretrained(real)
    config.vision_config.update(SMALL | {"image_size": 64, "initializer_range": 0.3})
    config.text_config.update(SMALL | {"num_key_value_heads": 1, "head_dim": 16, "encoder_hidden_size": 32})
    config.text_config.initializer_range = config.initializer_range = 0.3
    model = getattr(hf, config.architectures[0])(config)
    if name == "smolvlm":
        model.bfloat16().generation_config = hf.GenerationConfig.from_pretrained(real)
    return model, hf.AutoProcessor.from_pretrained(real, **sizes)


BUILDERS = {
    "smolvlm": lambda: shrunk(
        "smolvlm", {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 64}, "image_seq_len": 1}
    ),
    "blip-vqa": lambda: shrunk("blip-vqa", {"size": {"height": 64, "width": 64}}),
    "blip2-opt": lambda: blip2("opt"),
    "blip2-t5": lambda: blip2("t5"),
    "instructblip-vicuna": lambda: blip2("llama", instructed=True),
    "instructblip-t5": lambda: blip2("t5", instructed=True),
    "llava": llava,
    "idefics": idefics,
    "idefics-instruct": lambda: idefics("<end_of_utterance>"),
    "qwen": qwen,
}


def save(family, folder):
    torch.manual_seed(0)
    model, processor = BUILDERS[family]()
    if hasattr(model, "query_tokens"):
        model.query_tokens.data.normal_()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
