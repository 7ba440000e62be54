"""What the benchmarks share: their arguments, their photos, and how they print."""

import argparse
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from workbench.labels import labelled
from workbench.models.device import Hardware, dtype_name
from workbench.runs.table import write_csv
from workbench.samples import Sample, find_samples


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("photos", type=Path, help="A folder with images/ and labels.csv, as TransferAttack has it.")
    return arguments


def labelled_photos(photos: Path) -> list[Sample]:
    return labelled(find_samples(photos), photos).samples


def subset(samples: Sequence[Sample], folder: Path) -> Path:
    """A labelled folder with just these photos."""
    write_csv(folder / "labels.csv", ({"filename": sample.path.name, "label": sample.label} for sample in samples))
    for sample in samples:
        shutil.copy2(sample.path, folder)
    return folder


def describe(hardware: Hardware) -> str:
    device = hardware.device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.cpu.get_capabilities()["cpu_name"]
    return f"{name}, {torch.get_num_threads()} threads, {dtype_name(hardware.dtype)}, torch {torch.__version__}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
