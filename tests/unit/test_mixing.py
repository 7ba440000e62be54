import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from workbench.engine.mixing import cutmix, scmix

sides = st.integers(1, 30)


@given(sides, sides, st.integers(0, 999))
def test_scmix_is_nine_tenths_the_first_picture(height, width, seed):
    mixed = scmix(torch.ones(3, height, width), torch.full((3, height, width), 0.5), random.Random(seed))
    torch.testing.assert_close(mixed, torch.full((3, height, width), 0.95))


def test_cutmix_pastes_one_rectangle_of_a_uniform_share():
    dice = random.Random(0)
    masks = [cutmix(torch.zeros(1, 40, 60), torch.ones(1, 40, 60), dice)[0] for _ in range(1000)]
    assert all(mask.sum() == mask.any(0).sum() * mask.any(1).sum() for mask in masks)
    shares = torch.stack([mask.mean() for mask in masks])
    assert shares.quantile(torch.tensor([0.1, 0.5, 0.9])).tolist() == pytest.approx([0.1, 0.5, 0.9], abs=0.05)
