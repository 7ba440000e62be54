import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import binomtest
from support import noise_image
from torch import nn

from workbench.judge.distortion import measure
from workbench.judge.gradcam import grad_cam
from workbench.judge.statistics import success_rate
from workbench.judge.verdicts import Trial
from workbench.runs.per_image.figures import spectrum
from workbench.runs.wording import percent


def trials(hits, misses=0, already=0):
    outcomes = [(True, False)] * hits + [(False, False)] * misses + [(True, True)] * already
    return [Trial(clean="", adversarial="", success=success, already=was) for success, was in outcomes]


@pytest.mark.parametrize(("hits", "count"), [(0, 5), (7, 10), (100, 100)])
def test_independent_trials_get_wilsons_interval(hits, count):
    rate = success_rate([trial] for trial in trials(hits, count - hits))
    assert (rate.low, rate.high) == pytest.approx(binomtest(hits, count).proportion_ci(method="wilson"), abs=1e-6)


def test_what_succeeded_already_is_not_counted():
    rate = success_rate([trials(1, 3, already=4)])
    assert (rate.rate, rate.count, rate.successes_of_all, rate.count_of_all) == (0.25, 4, 5, 8)
    assert success_rate([trials(0, already=2)]).rate is None


def test_trials_on_one_image_count_as_correlated():
    together = success_rate([trials(50), trials(50), trials(0, 50), trials(0, 50)])
    spread = success_rate([trials(25, 25)] * 4)
    assert together.rate == spread.rate == 0.5
    assert together.high - together.low > 0.7
    assert 0.1 < spread.high - spread.low < 0.15


def test_distortion():
    d = measure(Image.new("RGB", (10, 10), (100,) * 3), Image.new("RGB", (10, 10), (95,) * 3))
    assert (d.linf, d.l2, d.psnr) == (5, pytest.approx(5 * 300**0.5 / 255), pytest.approx(34.15, abs=0.01))
    assert d.ssim == pytest.approx((2 * 9500 + 6.5025) / (100**2 + 95**2 + 6.5025), abs=1e-4)
    same = measure(noise_image(4, 9), noise_image(4, 9))
    assert (same.linf, same.psnr, same.ssim) == (0, None, pytest.approx(1))
    assert measure(noise_image(1, 1), noise_image(1, 1, seed=1)).ssim is None


def test_grad_cam_finds_the_evidence():
    model = nn.Sequential(nn.AvgPool2d(8), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    x = torch.zeros(1, 3, 32, 32)
    x[0, 1, 8:16, 16:24] = 1
    assert grad_cam(model, x)[0].nonzero().tolist() == [[1, 2]]
    assert grad_cam(nn.Flatten(), x) is None


def test_the_spectrum_shows_a_stripes_frequency():
    stripes = np.broadcast_to(np.cos(2 * np.pi * 4 * np.arange(32) / 32)[None, :, None], (32, 32, 3))
    assert np.argwhere(spectrum(stripes) > 0.5).tolist() == [[16, 12], [16, 20]]


def test_rounding_never_claims_all_or_nothing():
    assert [percent(share) for share in (1, 0.99999, 0.975, 1e-6, 0)] == ["100%", ">99.9%", "97.5%", "<0.1%", "0%"]
