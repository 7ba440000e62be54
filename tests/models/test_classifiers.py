"""Twins and tuned paths, held to the stock processors and models."""

import pytest
import timm
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from support import CAT, noise_image, pixels
from torch import nn
from torch.nn import functional as F

from workbench import InputError
from workbench.images import Size, read_image
from workbench.judge.gradcam import grad_cam
from workbench.models.attention import unfuse_attention
from workbench.models.classifier_sources import _Logits
from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, wait_for
from workbench.models.tuning import shallow_copy, tune_classifier
from workbench.models.twin import Resampler, Resampling, to_tensor

REAL = ["resnet18", "microsoft/resnet-50", "vit-small", "vit-base", "convnext-tiny"]


def assert_tuned_matches_stock(model, image, fit="stock"):
    x = model.twin([Size.of(image)], fit)(to_tensor(image)[None])
    stock_pixels = model.stock_pixels([image], fit)
    level = model.normalise.matrix.abs().max() / 255
    assert (model.normalise(x) - stock_pixels).abs().max() < 1.6 * level
    assert torch.allclose(model.logits(x), model.stock(model.normalise(x)), atol=2e-3)


@given(
    source=st.tuples(*[st.integers(1, 90)] * 2), size=st.tuples(*[st.integers(1, 90)] * 2), resample=st.integers(0, 5)
)
def test_a_resampling_is_pillows_resize(source, size, resample):
    image = noise_image(*source, low=64, high=192)
    twin = Resampler([Resampling.of(Size.of(image), Size(*size[::-1]), resample)], torch.device("cpu"))
    expected = torch.from_numpy(pixels(image.resize(size, resample))).permute(2, 0, 1)
    assert (twin(to_tensor(image)[None])[0] * 255 - expected).abs().max() < 1.5


def test_a_twin_stays_exact_under_autocast():
    twin = Resampler([Resampling.of(Size(300, 300), Size(224, 224), 2)], torch.device("cpu"))
    x = to_tensor(noise_image(300, 300))[None].requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        y = twin(x)
    assert torch.equal(y, twin(x))
    assert torch.autograd.grad(y.sum(), x)[0].any()


@pytest.mark.parametrize("level", [0.0, 1.0])
@pytest.mark.parametrize("resample", [1, 2, 3])
def test_black_and_white_areas_get_a_gradient(level, resample):
    x = torch.full((1, 3, 30, 41), level, requires_grad=True)
    y = Resampler([Resampling.of(Size(30, 41), Size(67, 67), resample)], torch.device("cpu"))(x)
    assert torch.autograd.grad(y.sum(), x)[0].sum().item() == pytest.approx(y.numel(), rel=1e-4)


@pytest.mark.parametrize("name", REAL)
def test_real_models(classifier, name):
    model, cat = classifier(name), read_image(CAT)
    for image in (cat, cat.rotate(90, expand=True).resize((203, 777)), cat.resize((1024, 3)), cat.resize((1, 1))):
        assert_tuned_matches_stock(model, image)
    assert_tuned_matches_stock(model, model.squash(cat), "squash")
    assert model.classes.names[model.stock_logits([cat], "stock").argmax()] in ("Egyptian cat", "tabby", "tiger cat")
    heat = grad_cam(model.stock, model.stock_pixels([cat], "stock"))
    assert heat.shape[1:] in ((7, 7), (14, 14))
    assert heat.max() == 1


@pytest.mark.parametrize("name", REAL[:2])
def test_batch_norm_is_folded_in_the_tuned_copy_alone(classifier, name, cpu):
    stock = classifier(name).stock
    tuned = tune_classifier(stock, torch.randn(1, 3, 224, 224), cpu)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in tuned.modules())
    assert any(isinstance(module, nn.BatchNorm2d) for module in stock.modules())


def test_a_model_that_folding_would_change_is_left_unfolded(cpu):
    class ReusesItsConvolution(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4)
            self.norm.running_mean += 3

        def forward(self, x):
            y = self.conv(x)
            return (self.norm(y) + y).view(len(x), -1)

    stock, x = ReusesItsConvolution().eval().requires_grad_(False), torch.rand(2, 3, 4, 4)
    assert torch.allclose(tune_classifier(stock, x[:1], cpu)(x), stock(x))


def test_bf16_gives_nearly_the_same_logits_and_gradient(classifier):
    """Runs emulated where the CPU has no bf16."""
    results = []
    for model in (
        classifier("resnet18"),
        wait_for(load_classifier("resnet18", Hardware(torch.device("cpu"), torch.bfloat16))),
    ):
        x = to_tensor(read_image(CAT).resize((96, 96)))[None].requires_grad_()
        logits = model.logits(x)
        results.append((logits, torch.autograd.grad(logits[0, 859], x)[0].flatten(1)))
        assert next(model.stock.parameters()).dtype == torch.float32
    (logits, gradient), (rough_logits, rough_gradient) = results
    assert 1e-4 < (logits - rough_logits).abs().max() < 0.5
    assert F.cosine_similarity(gradient, rough_gradient) > 0.8


@pytest.mark.parametrize(
    "processor", ["Levit", "PoolFormer", "MobileViT", "EfficientNet", "DeiT", "Bit", "MobileNetV2", "ConvNext", "Beit"]
)
def test_other_transformers_processors(classifier, tmp_path, processor):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], num_labels=3)
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    getattr(transformers, f"{processor}ImageProcessor")().save_pretrained(tmp_path)
    assert_tuned_matches_stock(classifier(str(tmp_path)), read_image(CAT))


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [("test_efficientnet", {"crop_mode": "squash", "crop_pct": 0.9}), ("test_nfnet", {}), ("test_resnet", {})],
)
def test_timm_folders(classifier, tmp_path, architecture, changes):
    model = timm.create_model(architecture, num_classes=2, pretrained_cfg_overlay=changes)
    timm.models._hub.save_for_hf(model, tmp_path, model_config={"label_names": ["ant", "bee"]}, safe_serialization=True)
    loaded = classifier(str(tmp_path))
    assert loaded.classes.find("Bee") == 1
    assert_tuned_matches_stock(loaded, read_image(CAT))


def test_a_backbone_with_no_head_is_refused(classifier, tmp_path):
    transformers.ResNetModel(transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])).save_pretrained(
        tmp_path
    )
    with pytest.raises(InputError, match="has no weights for 'classifier"):
        classifier(str(tmp_path))


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_plain_attention_gives_what_the_fused_kernel_gives(library, monkeypatch):
    torch.manual_seed(0)
    if library == "timm":
        stock = timm.create_model("test_vit", img_size=32)
    else:
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
        stock = _Logits(transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **sizes)))
    x = torch.randn(2, 3, 32, 32)
    plain, expected = unfuse_attention(shallow_copy(stock.eval())), stock(x)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", None)
    torch.testing.assert_close(plain(x), expected, atol=1e-4, rtol=0)
    with pytest.raises(TypeError):
        stock(x)
