"""The models behind the webcam. This lives in a process of its own, and any thread may call it."""

import io
import threading
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch
from PIL import Image

from workbench.errors import InputError
from workbench.images import Size
from workbench.judge.classifier import top_five
from workbench.models.classifier import Classifier
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for
from workbench.models.twin import to_tensor
from workbench.patches import read_patch
from workbench.placement import Pose, paste
from workbench.runs.camera.messages import MAX_SIDE, Lens, Look

_OPEN_LENSES = 64


class _Scene(NamedTuple):
    model: Classifier
    target: int | None
    images: list[Image.Image]
    size: Size


class Viewer:
    def __init__(self, device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        self._hardware = Hardware.choose(device)
        self._loading = defaultdict[str, threading.Lock](threading.Lock)
        self._open: OrderedDict[Lens, tuple[weakref.ref[Classifier], int | None, Image.Image | None]] = OrderedDict()

    def open(self, lens: Lens) -> dict[str, Any]:
        """Load what a lens needs, and describe it."""
        with self._loading[lens.model], torch.no_grad():
            model = wait_for(load_classifier(lens.model, self._hardware))
            target = model.classes.find(lens.target) if lens.target else None
            model.logits(torch.zeros(1, 3, *model.frame[::-1]))
            self._open.pop(lens, None)
            self._open[lens] = weakref.ref(model), target, read_patch(lens.patch).image if lens.patch else None
            if len(self._open) > _OPEN_LENSES:
                self._open.popitem(last=False)
        return {"input": model.frame, "target": None if target is None else model.classes.names[target]}

    @torch.no_grad()
    def look(self, looks: Sequence[Look]) -> list[dict[str, Any] | InputError]:
        """Classify frames, with one pass for each model. A bad frame fails alone."""
        results: dict[int, dict[str, Any] | InputError] = {}
        by_model: dict[int, dict[int, _Scene]] = {}
        for place, look in enumerate(looks):
            try:
                scene = self._scene(look)
                by_model.setdefault(id(scene.model), {})[place] = scene
            except InputError as error:
                results[place] = error
        for scenes in by_model.values():
            model = next(iter(scenes.values())).model
            x = torch.stack([to_tensor(image) for scene in scenes.values() for image in scene.images])
            rows = iter(model.logits(x).softmax(1).cpu())
            for place, (_, target, images, size) in scenes.items():
                readings = [
                    {
                        "top": [
                            guess.model_dump() | {"aimed": guess.index == target} for guess in top_five(model, row)
                        ],
                        "target": None if target is None else row[target].item(),
                    }
                    for row in islice(rows, len(images))
                ]
                results[place] = {"readings": readings, "window": model.window(size, "stock")}
        return [results[place] for place in range(len(looks))]

    def _scene(self, look: Look) -> _Scene:
        """The frame, or if a virtual patch is held, the frame with that on it and perhaps first without."""
        lens, jpeg, held = look
        # Only the loader's cache keeps models alive, so that its memory budget holds here too.
        while not (opened := self._open.get(lens)) or not (model := opened[0]()):
            self.open(lens)
        _, target, patch = opened
        frame = _decoded(jpeg)
        images = [model.as_input(frame, "stock")]
        if held and patch:
            pose = Pose.centred(patch.size, held.side, held.angle)
            images.append(paste(patch, images[0], pose.around(held.x * model.frame[0], held.y * model.frame[1])))
            images = images if held.compare else images[1:]
        return _Scene(model, target, images, Size.of(frame))


def _decoded(jpeg: bytes) -> Image.Image:
    try:
        frame = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        if not 16 <= min(frame.size) <= max(frame.size) <= min(MAX_SIDE, 4 * min(frame.size)):
            raise InputError(f"A frame's sides must be from 16 to {MAX_SIDE} pixels, and within 4 to 1.")
        return frame.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError("The frame is not a JPEG picture.") from error
