"""Short names for models. Importing this is instant: it needs no torch."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Entry:
    repo: str
    label: str
    processor: dict[str, Any] = field(default_factory=dict)
    """Departures from the checkpoint's stock processor. The label must mention them."""


VLMS = {
    "smolvlm-single": Entry(
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        "SmolVLM-256M, image splitting off",
        {"do_image_splitting": False},
    ),
    "smolvlm": Entry("HuggingFaceTB/SmolVLM-256M-Instruct", "SmolVLM-256M, stock tiles (slow on a CPU)"),
    "blip-vqa": Entry("Salesforce/blip-vqa-base", "BLIP-VQA base"),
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
    **{f"{name}-cls.pt": Entry("ultralytics", f"{label}-cls (AGPL)") for name, label in _YOLO.items()},
}


def for_kind(kind: str) -> dict[str, Entry]:
    """The models that a kind of run takes."""
    return VLMS if kind == "vlm" else CLASSIFIERS
