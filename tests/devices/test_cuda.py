"""The CUDA path, with random weights. `make gpu` runs these."""

import pytest
import timm
import torch
from support import CAT, picture_folder
from test_steps import attack_on

import workbench
from workbench.engine.loop import optimise
from workbench.events import Progress
from workbench.models import replay
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("net") / "net.pt"
    torch.save(timm.create_model("resnet18", num_classes=10, zero_init_last=False).state_dict(), file)
    return workbench.classifier(CAT, file, arch="resnet18", input_size=128, steps=1).manifest.model.source


@pytest.mark.parametrize("preset", ["pgd", "strong", "bsr"])
def test_a_long_attack_is_replayed_and_never_waits(net, preset, monkeypatch):
    recordings, check = [], replay.Replay._checked
    monkeypatch.setattr(replay.Replay, "_checked", lambda *given: recordings.append(check(*given)) or recordings[-1])
    model = wait_for(load_classifier(net, Hardware.choose()))
    attack = attack_on(model, 128, preset=preset, steps=3 * replay.PATIENCE, batch_size=64)
    try:
        for state in optimise(attack):
            torch.cuda.set_sync_debug_mode("error" if state.step > replay.PATIENCE else "default")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert [recording.__name__ for recording in recordings] == ["functionalized"]
    assert (state.best != attack.perturbation.clean).float().mean() > 0.3


def test_each_kind_of_run_works_on_the_card(net, tmp_path):
    images = picture_folder(tmp_path / "in", 5, (128, 128))
    attack = workbench.classifier(images, net, eps=64, steps=200)
    assert (attack.manifest.device, attack.summary.asr.rate) == ("cuda:0", 1)
    assert workbench.audit(images, net, eps="1,64", surrogates="").summary.audit.worst[1].rate == 0
    for preset in ("standard", "physical"):
        curve = workbench.patch(images, net, target=3, size=48, preset=preset, steps=300).manifest.training.smoothed
        assert curve[-1][1] < curve[0][1]
    assert workbench.concept(CAT, net, others="", compare=False).summary.concept.arms


@pytest.mark.parametrize("family", ["llava", "blip2-opt", "blip2-t5", "instructblip-vicuna", "idefics", "qwen"])
@pytest.mark.usefixtures("as_large")
def test_a_vlms_loss_falls(tiny, few_prompts, family, monkeypatch):
    events = []
    run = workbench.vlm(CAT, tiny(family), start="clean", steps=20, max_side=150, on_event=events.append, **few_prompts)
    losses = [event.loss for event in events if isinstance(event, Progress)]
    assert run.manifest.precision != "float32"
    assert losses[-1] < losses[0]
