"""Where classifiers come from: timm, transformers, or the user's own module."""

import copy
import hashlib
import math
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from workbench.errors import InputError, first_line
from workbench.images import Size
from workbench.models.checkpoints import Checkpoint
from workbench.models.classes import Classes
from workbench.models.classifier import Classifier, matching_geometry
from workbench.models.device import Hardware
from workbench.models.identity import Identity, Library
from workbench.models.pretrained import complete_model
from workbench.models.state_dicts import from_torchvision
from workbench.models.twin import Geometry, to_tensor


def from_checkpoint(checkpoint: Checkpoint, hardware: Hardware) -> Classifier:
    load = _from_timm if "architecture" in checkpoint.config else _from_transformers
    return load(checkpoint, hardware)


def _from_timm(checkpoint: Checkpoint, hardware: Hardware) -> Classifier:
    import timm
    from timm.data.transforms import str_to_pil_interp
    from torchvision.transforms import Compose

    library: Library = "torchvision" if checkpoint.config.get("library") == "torchvision" else "timm"
    model: Any
    if library == "timm":
        model = timm.create_model(f"local-dir:{checkpoint.folder}", pretrained=True)
    else:
        model = from_torchvision(checkpoint.config, checkpoint.folder)
    data = timm.data.resolve_model_data_config(model)
    transform = timm.data.create_transform(**data)
    size = Size(*data["input_size"][1:])
    scaled = Size(*(math.floor(side / data["crop_pct"]) for side in size))
    resample = str_to_pil_interp(data["interpolation"])
    candidates = [Geometry(resize, size, resample, round) for resize in (min(scaled), scaled)]

    described = model.pretrained_cfg.get("label_descriptions") or {}
    names = [described.get(name, name) for name in model.pretrained_cfg.get("label_names") or []]
    return Classifier(
        checkpoint.identity(library, single_logit=model.num_classes == 1),
        hardware,
        _classes(checkpoint.source, model.num_classes, names),
        _with_a_logit_for_each(model, model.num_classes),
        transform,
        Compose(transform.transforms[-2:]),
        matching_geometry(checkpoint.source, transform, candidates),
    )


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.model(pixel_values=pixels).logits
        return logits


def _from_transformers(checkpoint: Checkpoint, hardware: Hardware) -> Classifier:
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    model = complete_model(AutoModelForImageClassification, checkpoint, "an image classifier", dtype=torch.float32)
    processor = AutoImageProcessor.from_pretrained(checkpoint.folder, trust_remote_code=False)

    def preprocess(image: Image.Image, **changes: bool) -> Tensor:
        pixels: Tensor = processor(image, return_tensors="pt", **changes)["pixel_values"][0]
        return pixels

    size = Size(*preprocess(Image.new("RGB", (64, 64))).shape[1:])
    labels = model.config.id2label
    return Classifier(
        checkpoint.identity("transformers", single_logit=len(labels) == 1),
        hardware,
        _classes(checkpoint.source, len(labels), [labels[index] for index in sorted(labels)]),
        _with_a_logit_for_each(_Logits(model), len(labels)),
        preprocess,
        lambda image: preprocess(image, do_resize=False, do_center_crop=False),
        matching_geometry(checkpoint.source, preprocess, _readings(processor, size)),
    )


def _readings(processor: Any, size: Size) -> Iterator[Geometry]:
    """What a processor's settings may mean. The same fields mean different things across families."""
    stated = processor.size
    exact = Size(stated.height, stated.width) if stated.height else Size(*[stated.shortest_edge or size.height] * 2)
    for share in (1, getattr(processor, "crop_pct", None) or 224 / 256):
        scaled = Size(*(int(side / share) for side in exact))
        for resize in (scaled, min(scaled)):
            yield Geometry(resize, size, int(processor.resample))


def from_module(module: nn.Module, hardware: Hardware, example: Image.Image | int) -> Classifier:
    """Wrap a copy of a module that maps pictures in [0, 1] to logits. The original is not touched.

    Given an example, it takes pictures at their own size. Given a side, it takes their resized centres.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"A {type(module).__name__} is not a model; only a label-only attack takes a function.")
    geometry = None
    if isinstance(example, int):
        geometry = Geometry(example, Size(example, example), Image.Resampling.BILINEAR)
        example = Image.new("RGB", (example, example))
    name = type(module).__name__
    model = copy.deepcopy(module).eval().to(hardware.device, torch.float32)
    try:
        with torch.no_grad():
            logits = model(to_tensor(example)[None].to(hardware.device))
    except (RuntimeError, AssertionError) as error:
        size = f"{example.width}×{example.height}"
        raise InputError(f"{name} cannot take a {size} picture ({first_line(error)}); resize inside it.") from error
    if not isinstance(logits, Tensor) or (logits.ndim != 2 and logits.numel() != 1):
        raise InputError(f"{name} must return one tensor of logits, with a row for each picture.")
    classes, model = _classes(name, logits.numel(), []), _with_a_logit_for_each(model, logits.numel())
    identity = Identity(library="module", source=name, sha256=weights_digest(model), single_logit=logits.numel() == 1)
    preprocess = (lambda image: to_tensor(geometry.apply(image))) if geometry else to_tensor
    return Classifier(identity, hardware, classes, model, preprocess, to_tensor, geometry, None, Size.of(example))


def _with_a_logit_for_each(model: nn.Module, outputs: int) -> nn.Module:
    """A single logit is the second class's lead over the first. A hook leaves the layers their names."""
    if outputs == 1:
        model.register_forward_hook(lambda _, __, logit: nn.functional.pad(logit.reshape(-1, 1), (1, 0)))
    return model


def weights_digest(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in (*model.parameters(), *model.buffers()):
        digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def _classes(source: str, count: int, names: list[str]) -> Classes:
    """Use the checkpoint's names; else ImageNet's, if the count is that of an ImageNet; else indices."""
    if not count:
        raise InputError(f"'{source}' scores no classes, so it is not a classifier.")
    count = max(2, count)
    if len(names) == count:
        return Classes(names)
    from timm.data import ImageNetInfo, infer_imagenet_subset

    if subset := infer_imagenet_subset({"num_classes": count}):
        return Classes(list(ImageNetInfo(subset).label_descriptions(detailed=False)))
    return Classes([f"class {index}" for index in range(count)])
