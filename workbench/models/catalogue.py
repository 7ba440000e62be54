"""Short names for models. Importing this is instant: it needs no torch."""

from dataclasses import dataclass, field
from typing import Any

from workbench import paths
from workbench.errors import InputError
from workbench.tables import listed

MAX_MODELS = 16


@dataclass(frozen=True)
class Entry:
    repo: str
    label: str
    processor: dict[str, Any] = field(default_factory=dict)
    """Departures from the checkpoint's stock processor. The label must mention them."""
    parameters: float = 0
    download: float = 0
    """In gigabytes."""

    @property
    def described(self) -> str:
        if not self.parameters:
            return self.label
        return f"{self.label} · {self.download:g} GB download, {gigabytes_needed(self.parameters, 2):.0f} GB memory"


def gigabytes_needed(parameters: float, bytes_each: int) -> float:
    """The weights, and room for an attack that recomputes its activations."""
    return 1.1 * parameters * bytes_each / 1e9 + 2.5


_SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
VLMS = {
    "smolvlm-single": Entry(_SMOLVLM, "SmolVLM-256M, image splitting off", {"do_image_splitting": False}, 0.26e9, 0.5),
    "smolvlm": Entry(_SMOLVLM, "SmolVLM-256M, stock tiles (slow on a CPU)", {}, 0.26e9, 0.5),
    "blip-vqa": Entry("Salesforce/blip-vqa-base", "BLIP-VQA base", {}, 0.38e9, 1.5),
    "blip2": Entry("Salesforce/blip2-opt-2.7b", "BLIP-2 OPT-2.7B", {}, 3.7e9, 15),
    "blip2-t5": Entry("Salesforce/blip2-flan-t5-xl", "BLIP-2 Flan-T5-XL", {}, 3.9e9, 16),
    "instructblip": Entry("Salesforce/instructblip-vicuna-7b", "InstructBLIP Vicuna-7B", {}, 7.9e9, 32),
    "llava": Entry("llava-hf/llava-1.5-7b-hf", "LLaVA-1.5 7B", {}, 7.1e9, 14),
    "llava-13b": Entry("llava-hf/llava-1.5-13b-hf", "LLaVA-1.5 13B", {}, 13.4e9, 27),
    "flamingo": Entry("HuggingFaceM4/idefics-9b", "IDEFICS-9B, an open Flamingo", {}, 8.9e9, 36),
    "qwen2.5-vl": Entry("Qwen/Qwen2.5-VL-3B-Instruct", "Qwen2.5-VL 3B", {}, 3.8e9, 7.5),
    "qwen2.5-vl-7b": Entry("Qwen/Qwen2.5-VL-7B-Instruct", "Qwen2.5-VL 7B", {}, 8.3e9, 17),
}

SCORERS = {
    "clip": Entry("openai/clip-vit-base-patch32", "CLIP ViT-B/32"),
    "siglip": Entry("google/siglip-base-patch16-224", "SigLIP base"),
}

# The papers' torchvision names mean torchvision's first weights, which timm's defaults are not.
_TORCHVISION = {
    "resnet18": "ResNet-18",
    "resnet34": "ResNet-34",
    "resnet50": "ResNet-50",
    "resnet101": "ResNet-101",
    "resnet152": "ResNet-152",
    "resnext50_32x4d": "ResNeXt-50",
    "densenet121": "DenseNet-121",
    "inception_v3": "Inception v3",
    "vgg16": "VGG-16",
    "vgg19": "VGG-19",
}

_YOLO = {"yolov8n": "YOLOv8n", "yolov8s": "YOLOv8s", "yolo11n": "YOLO11n"}

CLASSIFIERS = {
    **{name: Entry(f"timm/{name}.tv_in1k", f"{label} (tv_in1k)") for name, label in _TORCHVISION.items()},
    "convnext-tiny": Entry("timm/convnext_tiny.fb_in1k", "ConvNeXt-T (fb_in1k)"),
    "vit-small": Entry("timm/vit_small_patch16_224.augreg_in21k_ft_in1k", "ViT-S/16 (augreg_in21k_ft_in1k)"),
    "vit-base": Entry("google/vit-base-patch16-224", "ViT-B/16 (Google)"),
    "vit_base_patch16_224": Entry(
        "timm/vit_base_patch16_224.augreg2_in21k_ft_in1k", "ViT-B/16 (augreg2_in21k_ft_in1k)"
    ),
    "pit_b_224": Entry("timm/pit_b_224.in1k", "PiT-B (in1k)"),
    "visformer_small": Entry("timm/visformer_small.in1k", "Visformer-S (in1k)"),
    "swin_tiny_patch4_window7_224": Entry("timm/swin_tiny_patch4_window7_224.ms_in1k", "Swin-T (ms_in1k)"),
    **{f"{name}-cls.pt": Entry("ultralytics", f"{label}-cls (AGPL)") for name, label in _YOLO.items()},
}

MAP_VICTIMS = (
    "resnet101,resnext50_32x4d,densenet121,vit_base_patch16_224,pit_b_224,visformer_small,swin_tiny_patch4_window7_224"
)
"""Those of the table in MAP's paper."""


def names_in(text: str, separator: str = ",") -> list[str]:
    """The models in a list. A path that exists is one model, whatever it holds."""
    names = [text] if paths.place(text) else listed(text, separator)
    if not 1 <= len(names) <= MAX_MODELS:
        raise InputError(f"Name from 1 to {MAX_MODELS} models, with commas between.")
    return names


def for_kind(kind: str) -> dict[str, Entry]:
    """The models that a kind of run takes."""
    if kind == "audit":
        return CLASSIFIERS | VLMS
    return VLMS if kind in ("vlm", "rejudge") else CLASSIFIERS
