"""Large models on cards that are not here: the plans for them, and the refusal before a download."""

import pytest
import torch
from accelerate.hooks import attach_align_device_hook
from support import CAT

from workbench import InputError
from workbench.images import read_image
from workbench.models import catalogue, checkpoints, pretrained
from workbench.models.checkpoints import Checkpoint
from workbench.models.device import Hardware
from workbench.models.loading import _vlm, load_vlm, wait_for
from workbench.models.memory import Placement, count_parameters
from workbench.models.twin import to_tensor

CARD = 24 * 2**30


def cards(monkeypatch, count, dtype=torch.bfloat16):
    monkeypatch.setattr(Hardware, "memory", CARD)
    monkeypatch.setattr(Hardware, "cards", dict.fromkeys(range(count), CARD))
    return Hardware(torch.device("cuda:0"), dtype)


@pytest.mark.parametrize("name", ["blip2", "instructblip", "llava", "flamingo", "qwen2.5-vl-7b"])
@pytest.mark.parametrize(("card", "held"), [(torch.bfloat16, torch.bfloat16), (torch.float32, torch.float16)])
def test_a_7b_model_is_planned_for_one_card_as_one_copy(monkeypatch, name, card, held):
    plan = Placement.plan(name, catalogue.VLMS[name].parameters, cards(monkeypatch, 2, card))
    assert (plan.arguments, plan.one_copy, plan.hardware.dtype) == ({"dtype": held, "device_map": "cuda:0"}, True, held)


def test_13b_spreads_over_two_cards_and_is_refused_on_one_before_any_download(monkeypatch):
    limits = Placement.plan("", 13.4e9, cards(monkeypatch, 2)).arguments["max_memory"]
    assert 26.8e9 < sum(limits.values()) < 0.7 * 2 * CARD
    monkeypatch.setattr(checkpoints, "_download", lambda *_: pytest.fail("it downloaded"))
    with pytest.raises(InputError, match="needs about 32 GB of memory here, and cuda:0 has 26 GB"):
        wait_for(load_vlm("llava-13b", cards(monkeypatch, 1)))


@pytest.mark.usefixtures("as_large")
def test_a_large_model_shares_every_weight_also_under_accelerates_hooks(tiny, monkeypatch):
    def dispatched(*arguments, **how):
        model = pretrained.complete_model(*arguments, **how)
        attach_align_device_hook(model, execution_device=torch.device("cpu"))
        return model

    monkeypatch.setattr("workbench.models.vlm.complete_model", dispatched)
    checkpoint = Checkpoint("", tiny("llava"))
    model = _vlm(checkpoint, Hardware(torch.device("cpu"), torch.bfloat16))
    assert count_parameters(checkpoint) == sum(parameter.numel() for parameter in model.stock.parameters())
    assert {p.data_ptr() for p in model.tuned.parameters()} == {p.data_ptr() for p in model.stock.parameters()}
    for module in model.stock.get_submodule(model.vision_path).modules():
        module.register_forward_hook(lambda *_: pytest.fail("the tuned copy ran a stock module"))
    assert model.economise()
    x = to_tensor(read_image(CAT, 60))[None].requires_grad_()
    assert torch.autograd.grad(model.see(x, [0]).states.sum(), x)[0].any()


def test_a_download_cut_off_between_shards_is_not_taken_for_whole(tmp_path):
    (tmp_path / "config.json").write_text('{"architecture": "x"}')
    (tmp_path / "model.safetensors.index.json").write_text('{"weight_map": {"a": "model-1", "b": "model-2"}}')
    (tmp_path / "model-1").touch()
    assert not checkpoints._is_whole(tmp_path)
    (tmp_path / "model-2").touch()
    assert checkpoints._is_whole(tmp_path)


def test_a_small_fp16_checkpoint_runs_beside_bf16_products(tiny):
    model = wait_for(load_vlm(str(tiny("llava")), Hardware(torch.device("cpu"), torch.bfloat16)))
    assert model.identity.judge_dtype == "float32"
    assert model.see(torch.rand(1, 3, 56, 56)).states.isfinite().all()
