import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import noise_image, pixels

from workbench.engine import camera
from workbench.engine.placing import place, symmetrised
from workbench.judge.camera import photograph
from workbench.models.twin import to_tensor
from workbench.placement import Placement, Protocol, paste

FRAME = (120, 96)
shapes = st.tuples(st.integers(8, 40), st.integers(8, 40))
shares = st.floats(0, 1)
leans = st.tuples(st.floats(-45, 45), st.floats(-45, 45))
placements = st.builds(Placement, st.integers(10, 56), st.floats(0, 360), shares, shares, leans)


@given(shapes, placements)
def test_a_placed_patch_lies_wholly_inside_the_frame(shape, placement):
    left, top, right, bottom = placement.pose(shape, FRAME).box
    assert 0 <= left < right <= FRAME[0]
    assert 0 <= top < bottom <= FRAME[1]


@given(shapes, placements, st.booleans())
def test_training_sees_what_the_judge_pastes(shape, placement, shaped):
    patch, frame = noise_image(*shape).convert("RGBA"), noise_image(*FRAME, seed=1)
    if shaped:
        patch.putalpha(noise_image(*shape, seed=2).convert("L").point(lambda v: 255 * (v > 100)))
    pose, layers = placement.pose(shape, FRAME), to_tensor(patch)
    twin = 255 * place(layers[:3], layers[3:], to_tensor(frame), pose).permute(1, 2, 0).numpy()
    assert np.abs(twin - pixels(paste(patch, frame, pose))).max() < 4


@given(shapes, st.integers(0, 3), shares, shares)
def test_a_quarter_turn_at_its_own_size_copies_the_pixels_clockwise(shape, quarters, x, y):
    patch = noise_image(*shape)
    pose = Placement(max(shape), 90 * quarters, x, y).pose(shape, FRAME)
    pasted = paste(patch.convert("RGBA"), Image.new("RGB", FRAME), pose)
    assert np.array_equal(pixels(pasted.crop(pose.box)), np.rot90(pixels(patch), -quarters))
    assert pixels(pasted).sum() == pixels(patch).sum()


def test_the_standard_protocol_covers_its_range():
    dice = random.Random(0)
    drawn = [Protocol(64, (0.7, 1.2), "quarter", 0, False).draw(dice) for _ in range(4000)]
    sides, boxes = [p.side for p in drawn], np.array([p.pose((64, 64), (224, 224)).box for p in drawn])
    assert (min(sides), max(sides), np.mean(sides)) == (45, 77, pytest.approx(60.8, abs=0.5))
    assert {p.angle for p in drawn} == {0, 90, 180, 270}
    assert (boxes.min(0)[:2].tolist(), boxes.max(0)[2:].tolist()) == ([0, 0], [224, 224])


@pytest.mark.parametrize(("fold", "kept"), [(1, [0]), (2, [0, 2]), (4, [0, 1, 2, 3])])
def test_symmetry(fold, kept):
    x = symmetrised(fold, to_tensor(noise_image(9, 9))[None])
    assert [turn for turn in range(4) if torch.allclose(x, x.rot90(turn, (2, 3)))] == kept


def test_both_cameras_change_a_scene_but_keep_it_recognisable():
    scene = noise_image(8, 8).resize((100, 60), Image.Resampling.BICUBIC)
    x = to_tensor(scene)[None].requires_grad_()
    filmed = camera.filmed(x, random.Random(0))
    clear = Image.new("RGBA", (4, 4))
    photographed = to_tensor(photograph(clear, scene, Placement(4), random.Random(0)))[None]
    for result in (filmed.detach(), photographed):
        assert (result - x).abs().mean() > 0.01
        assert torch.corrcoef(torch.stack([result.flatten(), x.detach().flatten()]))[0, 1] > 0.9
    assert torch.autograd.grad(filmed.sum(), x)[0].count_nonzero() > 0.8 * x.numel()


def test_the_terms_favour_smooth_and_printable_patches():
    alpha = torch.ones(1, 8, 8)
    grey, screen_green = (torch.tensor(c).view(1, 3, 1, 1).expand(1, 3, 8, 8) for c in ([0.5] * 3, [0.0, 1, 0]))
    stripes = (torch.arange(8.0) % 2).expand(1, 3, 8, 8)
    assert (camera.total_variation(grey, alpha), camera.total_variation(stripes, alpha)) == (0, 1)
    assert camera.non_printability(grey, alpha) == 0
    assert camera.non_printability(screen_green, alpha) > 0.3
