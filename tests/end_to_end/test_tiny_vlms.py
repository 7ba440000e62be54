"""Every preset, in both precisions, on tiny random checkpoints of the real classes saved to folders."""

import pytest
import torch
import transformers
from support import CAT

import workbench
from workbench.events import Progress
from workbench.images import read_image
from workbench.models import catalogue
from workbench.models.checkpoints import locate
from workbench.models.loading import wait_for
from workbench.models.twin import to_tensor

SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="module", params=["smolvlm", "blip-vqa"])
def folder(request, tmp_path_factory):
    real, folder = wait_for(locate(request.param, catalogue.VLMS)).folder, tmp_path_factory.mktemp(request.param)
    config = transformers.AutoConfig.from_pretrained(real)
    config.vision_config.update(SMALL | {"image_size": 64, "initializer_range": 0.3})
    config.text_config.update(SMALL | {"num_key_value_heads": 1, "head_dim": 16, "encoder_hidden_size": 32})
    config.text_config.initializer_range = config.initializer_range = 0.3
    torch.manual_seed(0)
    model = getattr(transformers, config.architectures[0])(config)
    if request.param == "smolvlm":
        model = model.bfloat16()
        model.generation_config = transformers.GenerationConfig.from_pretrained(real)
        sizes = {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 64}, "image_seq_len": 1}
    else:
        sizes = {"size": {"height": 64, "width": 64}}
    model.save_pretrained(folder)
    transformers.AutoProcessor.from_pretrained(real, **sizes).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("preset", "precision", "more"),
    [
        ("fast", "auto", {}),
        ("fast", "fp32", {"untargeted": True, "norm": "l2"}),
        ("single-p", "fp32", {"fit": "squash"}),
        ("multi-p", "auto", {"untargeted": True}),
        ("cropa", "auto", {"target": "<b>I am sorry"}),
    ],
)
def test_the_attack_lowers_the_loss(folder, tmp_path, monkeypatch, preset, precision, more):
    monkeypatch.setattr("workbench.models.device._has_bf16", lambda _: True)
    for name, prompt in (("train", "What is it?"), ("validation", "Where is it?"), ("test", "Why <i>so?")):
        (tmp_path / f"{name}.txt").write_text(prompt)
        more = more | {f"{name}_prompts": tmp_path / f"{name}.txt"}
    events = []
    run = workbench.vlm(CAT, folder, preset=preset, precision=precision, steps=12, on_event=events.append, **more)
    losses = [event.loss for event in events if isinstance(event, Progress) and event.loss is not None]
    assert min(losses[1:]) < losses[0] or run.summary.asr.rate == 1
    assert run.manifest.precision == {"auto": "bfloat16", "fp32": "float32"}[precision]
    assert run.manifest.model.sha256
    report = (run.folder / "report.html").read_text()
    assert "Why &lt;i&gt;so?" in report
    assert "<b>I am" not in report


def test_the_twin_matches_pillows_processor_too(folder, vlm, monkeypatch):
    """transformers takes that one with older releases of torchvision."""
    model, image = vlm(str(folder)), read_image(CAT, 111)
    pillows = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    monkeypatch.setattr(model.processor, "image_processor", pillows)
    assert (model.twin(to_tensor(image)[None]) - model.stock_pixels(image)).abs().max() < 0.03
