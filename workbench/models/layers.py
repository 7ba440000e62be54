"""The insides of any CNN or vision transformer, found by watching one pass."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from graphlib import TopologicalSorter
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from workbench.tensors import backward_graph

K = TypeVar("K")
POOLINGS = ("mean", "max")
_MAX_EXTRA_TOKENS = 8


@contextmanager
def watching(layers: Iterable[tuple[K, nn.Module]], note: Callable[[K, Any], object]) -> Iterator[None]:
    """Tell `note` each layer's key and output. It must copy what it keeps, if the next layer may work in place."""

    def hook(key: K, _: nn.Module, __: object, output: Any) -> None:
        note(key, output)

    with ExitStack() as hooks:
        for key, layer in layers:
            hooks.enter_context(layer.register_forward_hook(partial(hook, key)))
        yield


def trunk(model: nn.Module, pixels: Tensor) -> list[str]:
    """Name, in order, the modules whose output is a grid and carries all that the model goes on with.

    Where several end in the same output, the outermost names it. Bare convolutions are left out, because
    the tuned path folds batch norm into them.
    """
    names: dict[Any, str] = {}
    calls: Counter[str] = Counter()

    def note(name: str, output: object) -> None:
        calls[name] += 1
        if isinstance(output, Tensor) and as_grid(output, pixels) is not None:
            names[output.grad_fn] = name

    named = [(name, module) for name, module in model.named_modules() if name and not isinstance(module, nn.Conv2d)]
    with watching(named, note), torch.enable_grad():
        inputs = backward_graph(model(x := pixels.detach().requires_grad_()), x)
    order = {node: place for place, node in enumerate(TopologicalSorter(inputs).static_order())}
    found, reach = [], len(order)  # How far back the nodes after this one read.
    for node in reversed(order):
        if node in names and reach >= order[node]:
            found.append(names[node])
        reach = min([reach, *(order[earlier] for earlier in inputs[node])])
    # A module that is called twice has no one output.
    return [name for name in reversed(found) if calls[name] == 1]


@contextmanager
def grids_of(
    layers: Mapping[str, nn.Module], pixels: Tensor, keep: Callable[[str, Tensor], Tensor]
) -> Iterator[dict[str, Tensor]]:
    """Collect what `keep` makes of each layer's grid."""
    found: dict[str, Tensor] = {}

    def note(name: str, output: Tensor) -> None:
        grid = as_grid(output, pixels)
        found[name] = keep(name, output if grid is None else grid)  # A tiny picture has come down to one place.

    with watching(layers.items(), note):
        yield found


def last_heeded(model: nn.Module, pixels: Tensor, layers: Sequence[str]) -> str:
    """The last layer whose places reach the logits. A ViT that reads its class token ignores its last ones."""
    outputs: dict[str, Tensor] = {}
    with watching(((name, model.get_submodule(name)) for name in layers), outputs.__setitem__), torch.enable_grad():
        score = model(pixels.detach().requires_grad_()).max()
    for name in reversed(layers):
        grid = as_grid(torch.autograd.grad(score, outputs[name], retain_graph=True)[0], pixels)
        if grid is not None and grid.any():
            return name
    return layers[-1]


class _Reached(Exception):
    pass


def output_of(layer: nn.Module, run: Callable[[], object]) -> Tensor:
    """Run a model only as far as one of its layers."""
    outputs = []

    def stop(_: None, output: Tensor) -> None:
        outputs.append(output)
        raise _Reached

    with watching([(None, layer)], stop), suppress(_Reached):
        run()
    return outputs[0]


def as_grid(x: Tensor, pixels: Tensor) -> Tensor | None:
    """Arrange a layer's output as batch x channels x height x width, if it has that sense."""
    if x.ndim == 3 and x.shape[1] - (side := math.isqrt(x.shape[1])) ** 2 <= _MAX_EXTRA_TOKENS:
        x = x[:, -side * side :].mT.unflatten(2, (side, side))
    if x.ndim != 4 or len(x) != len(pixels):
        return None
    aspect = pixels.shape[3] / pixels.shape[2]
    for grid in (x, x.permute(0, 3, 1, 2)):  # Whichever has the picture's shape, but for rounding.
        if grid.shape[2:].numel() > 1 and abs(grid.shape[3] - grid.shape[2] * aspect) < 1 + max(1, aspect):
            return grid
    return None


def family_of(model: nn.Module) -> str:
    """ViT if it is built of attention, and else CNN. A CNN may end in one attention layer, of two modules."""
    return "ViT" if sum("attention" in type(module).__name__.lower() for module in model.modules()) > 2 else "CNN"


def pooled(grid: Tensor, pooling: str) -> Tensor:
    return grid.mean((2, 3)) if pooling == "mean" else grid.amax((2, 3))
