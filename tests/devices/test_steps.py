"""What a card needs of a step, as far as a CPU can tell."""

import time
from dataclasses import replace
from itertools import islice

import pytest
import torch
from support import CAT, picture_folder, rows, tiny_net
from torch.overrides import TorchFunctionMode

import workbench
from workbench.attacks.base import Subject
from workbench.attacks.classifier import ClassifierMethod
from workbench.attacks.presets import preset_names, resolve
from workbench.attacks.settings import ClassifierSettings
from workbench.engine.loop import optimise
from workbench.events import Progress, Status
from workbench.images import read_image
from workbench.labels import Labelled
from workbench.models.classifier import Classifier
from workbench.models.classifier_sources import from_module
from workbench.models.device import Hardware
from workbench.models.replay import PATIENCE, Replay
from workbench.runs.work import Watch
from workbench.samples import Sample

SAMPLE = Sample(CAT, "cat", "1")


def attack_on(model, side=32, **given):
    settings = resolve(ClassifierSettings, {"early_stop": False, "first_class": 0} | given)
    method = ClassifierMethod(settings, Labelled([SAMPLE]), {"net": model}, {})
    return method.assemble([Subject(SAMPLE, read_image(CAT).resize((side + n, side)), n) for n in range(2)])[0]


class NoWaiting(TorchFunctionMode):
    """The meta device stands for a card. It refuses every read by itself, and this refuses every copy that waits."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs := kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_meta and not kwargs.get("non_blocking"):
            assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
            assert not (function is torch.Tensor.to and args[0].is_cpu)
            assert not (function is torch.Tensor.__getitem__ and isinstance(args[1], list))
        return result


@pytest.mark.parametrize("preset", preset_names(ClassifierSettings, own=False))
def test_a_step_reads_no_tensor_back_and_waits_for_no_copy(preset, cpu, monkeypatch):
    monkeypatch.setattr(Hardware, "autocast", lambda _: torch.autocast("cpu", enabled=False))
    monkeypatch.setattr("workbench.models.classifier.tune_classifier", lambda stock, *_: stock)
    model = from_module(tiny_net(), cpu, 32)
    model = replace(model, hardware=Hardware(torch.device("meta"), torch.float32))
    states = optimise(attack_on(model, preset=preset, steps=2, map=True))
    with NoWaiting():
        assert [state.best.is_meta for state in states] == [True] * 3
        with pytest.raises(AssertionError):
            torch.zeros(1).to("meta")


def test_a_steps_passes_compile_as_one_graph(classifier):
    model = replace(classifier("resnet18"))
    model._tuned = model.stock  # The packed convolutions are a CPU's own.
    attack, graphs = attack_on(model), []
    compiled = torch.compile(attack.objective, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    x = (attack.perturbation.clean / 255).requires_grad_()
    gradients = [torch.autograd.grad(score(x, rows(2)).loss.sum(), x)[0] for score in (compiled, attack.objective)]
    assert len(graphs) == 1
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("steepness", [1e-6, 1, 1e3])
def test_fp16_gradients_neither_vanish_nor_overflow_for_good(steepness):
    net = tiny_net()
    net[-1].weight.data *= steepness
    moves = []
    for dtype in (torch.float32, torch.float16):
        attack = attack_on(from_module(net, Hardware(torch.device("cpu"), dtype), 32), preset="bim", steps=6, eps=3)
        moves.append(list(optimise(attack))[-1].best - attack.perturbation.clean)
    assert torch.cosine_similarity(*(move.flatten() for move in moves), 0) > 0.8


@pytest.mark.parametrize("fault", [None, "stale", "refused"])
def test_a_shape_that_keeps_coming_is_recorded_once_and_only_if_the_recording_is_true(fault):
    replays, weights = [], torch.randn(12, 2, generator=torch.Generator().manual_seed(0))

    def function(x):
        return (x.flatten(1) * 9).sin() @ weights

    def record(function, example):
        if fault == "refused":
            raise RuntimeError("called a synchronizing CUDA operation")
        stale = example.detach()
        return lambda x: replays.append(len(x)) or function(x - x.detach() + stale if fault else x)

    replay = Replay(function, record)
    for count in [1, 2] * PATIENCE + [3] * (PATIENCE + 2) + [1, 3]:
        x = torch.rand(count, 3, 4, generator=torch.Generator().manual_seed(count), requires_grad=True)
        torch.testing.assert_close(replay(x), function(x))
    assert replays == {None: [3] * 5, "stale": [3], "refused": []}[fault]


def test_a_cards_progress_is_sampled_and_its_result_is_the_same(tmp_path, monkeypatch):
    images, events, given = picture_folder(tmp_path / "in"), [], {"preset": "bim", "steps": 200}
    whole, may_read = workbench.classifier(images, tiny_net(), **given), Watch.may_read
    monkeypatch.setattr(Watch, "may_read", lambda watch, _: may_read(watch, torch.device("cuda")))
    began = time.monotonic()
    sampled = workbench.classifier(images, tiny_net(), on_event=events.append, **given)
    steps = [event.step for event in events if isinstance(event, Progress)]
    assert (steps[0], steps[-1]) == (0, 200)
    assert len(steps) <= 3 + 5 * (time.monotonic() - began)
    assert sampled.adversarial("2").read_bytes() == whole.adversarial("2").read_bytes()


def test_a_batch_that_does_not_fit_is_halved(tmp_path, monkeypatch):
    logits, events = Classifier.logits, []

    def scarce(model, x):
        if len(x) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return logits(model, x)

    monkeypatch.setattr(Classifier, "logits", scarce)
    (picture_folder(tmp_path / "in", 6) / "00.png").write_text("broken")
    run = workbench.classifier(tmp_path / "in", tiny_net(), preset="bim", batch_size=8, on_event=events.append)
    assert sum(isinstance(event, Status) and "Memory" in event.message for event in events) == 2
    assert [record.batch_size for record in islice(run.records(), 9)] == [2] * 6
    assert (run.manifest.status, len(run.manifest.unreadable)) == ("finished", 1)
