"""The goals on a GPU, with random weights: PGD against torchattacks, and a 7B LLaVA against the plain loop.

Nothing is downloaded. The LLaVA takes 14 GB of disk while it runs. `--small` tries the script on any machine.
"""

import argparse
import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import timm
import torch
from torchvision.transforms import Normalize

from benchmarks.common import describe, print_table
from benchmarks.plain_loop import PlainLoop
from benchmarks.random_llava import llava
from workbench import paths
from workbench.attacks import classifier
from workbench.attacks.base import Subject
from workbench.attacks.presets import resolve
from workbench.attacks.settings import ClassifierSettings, VlmSettings
from workbench.attacks.vlm import method as vlm
from workbench.engine.loop import optimise
from workbench.images import read_image
from workbench.models.device import Hardware
from workbench.models.loading import unload_all, wait_for
from workbench.models.replay import PATIENCE
from workbench.models.twin import to_tensor
from workbench.samples import Sample

CAT = Sample(paths.PHOTOS / "cat.jpg", "cat")
_CLIP_LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
_SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def seconds(work: Callable[[], object]) -> float:
    """Of the second call, up to when the device has finished."""
    for _ in range(2):
        began = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    return time.perf_counter() - began


def take(steps: Iterator[object], count: int) -> None:
    for _ in islice(steps, count):
        pass


def pgd(folder: Path, hardware: Hardware, batch_size: int, steps: int) -> list[object]:
    import torchattacks

    net = timm.create_model("resnet50", zero_init_last=False).eval().requires_grad_(False)
    torch.save(net.state_dict(), folder / "net.pt")
    given = {"images": CAT.path, "model": folder / "net.pt", "arch": "resnet50", "fit": "squash"}
    settings = resolve(ClassifierSettings, given | {"steps": 10**5, "early_stop": False, "batch_size": batch_size})
    method = wait_for(classifier.prepare(settings, {}))
    picture = method.model.squash(read_image(CAT.path))
    attack, _ = method.assemble([Subject(CAT, picture, seed) for seed in range(batch_size)])
    ours = seconds(partial(take, optimise(attack), steps))

    stock = torch.nn.Sequential(Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), net).to(hardware.device)
    x = to_tensor(picture).repeat(batch_size, 1, 1, 1).to(hardware.device)
    peer = partial(torchattacks.PGD(stock.eval(), steps=steps), x, stock(x).argmax(1))
    theirs = seconds(peer)
    with hardware.autocast():
        halved = seconds(peer)
    times = (f"{1000 * spent / steps:.2f}" for spent in (ours, theirs, halved))
    return [batch_size, *times, f"{theirs / ours:.2f}×", f"{halved / ours:.2f}×"]


def prompts(folder: Path, hardware: Hardware, small: bool, steps: int) -> Iterator[list[object]]:
    """The plain loop gets our half-precision weights, frozen, since fp32 ones would not fit."""
    vision: dict[str, Any] = _SMALL | {"image_size": 56} if small else _CLIP_LARGE | {"image_size": 336}
    with hardware.device:
        built = llava(vision, _SMALL if small else {}, torch.bfloat16, words=4000)
    for part in built:
        part.save_pretrained(folder)
    del built, part
    picture = read_image(CAT.path)
    for at_once in (16, 32):
        gc.collect()
        if hardware.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        settings = resolve(VlmSettings, {"model": str(folder), "prompts_per_step": at_once, "early_stop": False})
        method = wait_for(vlm.prepare(settings, [CAT]))
        ours = at_once * steps / seconds(partial(take, optimise(method.assemble([Subject(CAT, picture, 0)])[0]), steps))
        peak = f"{torch.cuda.max_memory_allocated() / 1e9:.1f}" if hardware.device.type == "cuda" else "–"
        texts = [prompt.text for prompt in method.recipe.papers.prompts.train]
        plain = PlainLoop(method.model, picture, texts, "unknown", 16 / 255, always_frozen=True)
        theirs = steps / seconds(partial(take, plain.images(), steps))
        yield [at_once, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.1f}×", peak]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--small", action="store_true", help="A tiny LLaVA, few steps and small batches.")
    small, hardware = options.parse_args().small, Hardware.choose()
    if hardware.device.type != "cuda" and not small:
        options.error("there is no CUDA device here")
    print(describe(hardware))
    with tempfile.TemporaryDirectory() as scratch:
        sizes, steps = ((1, 2), 2) if small else ((1, 64), 5 * PATIENCE)
        header = ["Batch", "Ours, ms a step", "torchattacks", "Under autocast", "Ratio", "Under autocast"]
        print_table(header, [pgd(Path(scratch), hardware, size, steps) for size in sizes])
        unload_all()
        header = ["Prompts a step", "Ours, prompts a second", "Plain loop", "Ratio", "Our peak, GB"]
        print_table(header, prompts(Path(scratch, "llava"), hardware, small, 2 if small else 10))


if __name__ == "__main__":
    main()
