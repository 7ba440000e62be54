"""YOLO classifiers, through unmodified ultralytics."""

import os
import re
import shutil
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from workbench import paths
from workbench.errors import InputError, first_line
from workbench.events import Status
from workbench.images import Size
from workbench.models.checkpoints import Checkpoint
from workbench.models.classes import Classes
from workbench.models.classifier import Classifier, matching_geometry
from workbench.models.device import Hardware
from workbench.models.downloads import watched
from workbench.models.twin import Geometry

_OFFICIAL = re.compile(r"(yolo(v8|11|26)[nsmlx]-cls)(\.pt)?")
# No analytics, no pip installs, no code run from a checkpoint. Being "offline" does not stop a download.
_SWITCHES = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "ULTRALYTICS_SAFE_LOAD": "1", "YOLO_VERBOSE": "0"}


def is_yolo(name: str) -> bool:
    """A folder or a Hugging Face id may end in .pt too."""
    if not name.lower().endswith(".pt"):
        return bool(_OFFICIAL.fullmatch(name.lower()))
    path = Path(name).expanduser()
    return not path.is_dir() and (name.count("/") != 1 or path.parent.exists())


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Undo what ultralytics does to the whole process as it starts."""
    opener, threads, environment = Image.open, torch.get_num_threads(), set(os.environ)
    try:
        yield
    finally:
        Image.open = opener
        torch.set_num_threads(threads)
        for name in set(os.environ) - environment:
            del os.environ[name]


@cache
def ultralytics() -> Any:
    with _undisturbed():
        for name, value in (_SWITCHES | {"YOLO_CONFIG_DIR": str(paths.cache_folder("yolo"))}).items():
            os.environ.setdefault(name, value)
        try:
            import ultralytics.models
        except ImportError as error:
            raise InputError(
                "YOLO models need ultralytics, which is under the AGPL: run `pip install ultralytics-opencv-headless` "
                f"in the workbench's environment ({first_line(error)})."
            ) from error
    return ultralytics


def locate_yolo(name: str) -> Generator[Status, None, Checkpoint]:
    """Find a file, or official weights by name, downloading them if need be."""
    file = Path(name).expanduser()
    if file.is_file():
        return Checkpoint(str(file.resolve()), file.resolve())
    if not (official := _OFFICIAL.fullmatch(name.lower())):
        raise InputError(f"'{name}' is neither a file nor an official YOLO classifier, such as yolov8s-cls.pt.")
    file = paths.cache_folder("yolo") / f"{official[1]}.pt"
    if not file.exists():
        download = ultralytics().utils.downloads.attempt_download_asset
        partial = file.parent / f"partial-{os.getpid()}"
        try:
            yield from watched(f"Downloading {file.name}", lambda _: Path(download(partial / file.name)).replace(file))
        except OSError as error:
            raise InputError(f"The download of '{file.name}' failed ({first_line(error)}).") from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return Checkpoint(file.name, file)


class _Logits(nn.Module):
    """Holds the network and not its `YOLO` wrapper, whose `train`, called by `eval`, starts a training run."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.network(pixels)[1]
        return logits


def from_yolo(checkpoint: Checkpoint, hardware: Hardware) -> Classifier:
    from torchvision.transforms import Compose

    library = ultralytics()

    def predict(images: Sequence[Image.Image]) -> Tensor:
        results = yolo.predict(list(images), device=hardware.device, verbose=False)
        return torch.stack([result.probs.data for result in results]).clamp(min=1e-38).log()

    with _undisturbed(), _by_a_plain_name(checkpoint.folder) as file:
        yolo = library.YOLO(file)
        if yolo.task != "classify":
            raise InputError(f"'{checkpoint.source}' is a YOLO model for the task '{yolo.task}', not a classifier.")
        predict([Image.new("RGB", (64, 64))])
    transform = yolo.predictor.transforms
    size = Size(*transform(Image.new("RGB", (64, 64))).shape[1:])
    candidates = [Geometry(resize, size, Image.Resampling.BILINEAR, round) for resize in (min(size), size)]
    names = yolo.names
    return Classifier(
        checkpoint.identity("ultralytics"),
        hardware,
        Classes([names[index].replace("_", " ") for index in sorted(names)]),
        _Logits(yolo.model),
        transform,
        Compose(transform.transforms[2:]),
        matching_geometry(checkpoint.source, transform, candidates),
        predict,
    )


@contextmanager
def _by_a_plain_name(file: Path) -> Iterator[Path]:
    """ultralytics drops apostrophes from a path, and rewrites some names: hand it a copy with neither."""
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copyfile(file, Path(folder) / "model.pt")
