"""Bare weights. With their description they become a model folder, which then loads like any other."""

import hashlib
import json
import pickle
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from workbench import paths
from workbench.errors import InputError, did_you_mean, first_line

_WRAPPERS = ("state_dict", "model_state_dict", "model", "net")
_PREFIXES = ("module.", "_orig_mod.", "model.", "net.")


class Described(Protocol):
    """What the settings say of the user's own classifier."""

    @property
    def model(self) -> str | None: ...

    arch: str | None
    input_size: int
    crop: float
    mean: str
    std: str
    defence: str | None

    @property
    def class_names(self) -> list[str]: ...


def as_folder(file: Path, described: Described) -> Path:
    """The folder is named for all that it depends on, and so is written once."""
    side = described.input_size
    data = {
        "input_size": [3, side, side],
        "crop_pct": described.crop,
        "interpolation": "bilinear",
        **{name: [float(part) for part in getattr(described, name).split(",")] for name in ("mean", "std")},
        "label_names": described.class_names,
    }
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, lambda: hashlib.sha256(repr((described.arch, data)).encode()))
    folder = paths.data_folder("models") / f"{''.join(filter(str.isalnum, file.stem))}-{digest.hexdigest()[:10]}"
    if not folder.exists():
        config, weights = _fitted(file, str(described.arch), side)
        count = max(2, config["num_classes"])
        if data["label_names"] and len(described.class_names) != count:
            raise InputError(f"'{file.name}' has {count} classes, and {len(described.class_names)} were named.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        filling = Path(tempfile.mkdtemp(dir=folder.parent, prefix="."))
        save_file(
            {name: tensor.contiguous().clone() for name, tensor in weights.items()}, filling / "model.safetensors"
        )
        config["pretrained_cfg"] = data | {"num_classes": config["num_classes"]}
        (filling / "config.json").write_text(json.dumps(config, indent=1), encoding="utf-8")
        with suppress(OSError):  # Another process was first.
            filling.rename(folder)
        shutil.rmtree(filling, ignore_errors=True)
    return folder


def from_torchvision(config: Mapping[str, Any], folder: Path) -> nn.Module:
    model = _built(config)
    model.load_state_dict(load_file(folder / "model.safetensors"))
    vars(model).update(pretrained_cfg=config["pretrained_cfg"], num_classes=config["num_classes"])
    return model


def _read(file: Path) -> dict[str, Tensor]:
    try:
        stored: Any = load_file(file) if file.suffix.lower() == ".safetensors" else torch.load(file, "cpu")
    except pickle.UnpicklingError as error:
        raise InputError(
            f"'{file.name}' holds more than weights, and opening it could run code; save model.state_dict() instead."
        ) from error
    except (SafetensorError, RuntimeError, EOFError, OSError, ValueError, KeyError, IndexError) as error:
        raise InputError(f"'{file.name}' is not a state dict ({first_line(error)}).") from error
    if isinstance(stored, Mapping):
        stored = next((stored[key] for key in _WRAPPERS if isinstance(stored.get(key), Mapping)), stored)
    if not stored or not isinstance(stored, Mapping) or not all(isinstance(value, Tensor) for value in stored.values()):
        raise InputError(f"'{file.name}' is not a state dict, and has none under {', '.join(_WRAPPERS)}.")
    weights = dict(stored)
    while prefix := next((p for p in _PREFIXES if all(name.startswith(p) for name in weights)), None):
        weights = {name.removeprefix(prefix): tensor for name, tensor in weights.items()}
    return weights


def _candidates(arch: str, count: int, side: int) -> Iterator[dict[str, Any]]:
    import timm
    import torchvision

    library, _, name = arch.rpartition(":")
    name, own = name.partition(".")[0], torchvision.models.list_models(torchvision.models)
    if name not in own and not timm.is_model(name):
        raise InputError(f"There is no architecture '{name}'{did_you_mean(name, [*own, *timm.list_models()])}")
    base = {"architecture": name, "num_classes": count}
    if timm.is_model(name) and library != "torchvision":
        fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
        yield base | {"model_args": {"img_size": side} if fixed else {}}
    if name in own and library != "timm":
        yield base | {"library": "torchvision", "model_args": {"image_size": side} if name.startswith("vit_") else {}}


def _built(config: Mapping[str, Any]) -> nn.Module:
    import timm
    import torchvision

    build = torchvision.models.get_model if config.get("library") else timm.create_model
    model: nn.Module = build(config["architecture"], num_classes=config["num_classes"], **config["model_args"])
    return model


def _fitted(file: Path, arch: str, side: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The first library whose architecture of this name has exactly these weights."""
    weights, misfits = _read(file), [f"{arch.partition(':')[0]} has no such architecture"]
    for config in _candidates(arch, 2, side):
        shapes = {name: tensor.shape for name, tensor in _built(config).state_dict().items()}
        head = next((name for name in reversed(shapes) if shapes[name][:1] == (2,) and name in weights), None)
        config["num_classes"] = len(weights[head]) if head else 2
        try:
            (model := _built(config)).load_state_dict(weights)
        except RuntimeError as error:
            misfits.append(" ".join(str(error).partition("\n")[2].split())[:200])
            continue
        try:
            model.eval()(torch.zeros(1, 3, side, side))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"{arch} cannot take an input size of {side} ({first_line(error)}).") from error
        return config, model.state_dict()
    raise InputError(f"'{file.name}' does not hold the weights of {arch} ({misfits[-1]}).")
