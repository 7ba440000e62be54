"""`checkpoint.safetensors`: a training's state, from which a killed run goes on."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from workbench.engine.training import Point, Training
from workbench.errors import InputError, first_line
from workbench.runs.folder import write_file
from workbench.runs.records import TrainingRecord

_TENSORS = ("average", "best")


def save_checkpoint(folder: Path, state: Training, record: TrainingRecord) -> None:
    tensors = {name: getattr(state, name).cpu().contiguous().clone() for name in _TENSORS}
    write_file(folder / "checkpoint.safetensors", save(tensors, {"training": record.model_dump_json()}))


def load_checkpoint(folder: Path, device: torch.device) -> tuple[Training, TrainingRecord] | None:
    path = folder / "checkpoint.safetensors"
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            record = TrainingRecord.model_validate_json(file.metadata()["training"])
            average, best = (file.get_tensor(name).to(device, copy=True) for name in _TENSORS)
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"'{path}' is damaged ({first_line(error)}); choose another output folder.") from error
    smoothed, validated = ([Point(*row) for row in rows] for rows in (record.smoothed, record.validated))
    done = record.ended in ("success", "steps")
    return Training(average, best, record.steps, smoothed, validated, done), record
