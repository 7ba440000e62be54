"""The parts of the transfer attacks, against what their papers define."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import rows
from torch import nn

from workbench.engine import views
from workbench.engine.gradients import Smoothed, favour_skips
from workbench.engine.loop import Attack, Score, optimise
from workbench.engine.masking import Mask
from workbench.engine.perturbations import Linf
from workbench.engine.updates import Momentum, Steepest, VarianceTuned
from workbench.models.layers import trunk
from workbench.models.tuning import with_soft_relus

RANDOM = {
    "dim": views.resized_and_padded,
    "admix": views.Admix(torch.rand(5, 3, 8, 8, generator=torch.Generator().manual_seed(0))),
    "sia": views.transformed_blocks,
    "bsr": views.shuffled_blocks,
    "warp": views.Warp(),
}


def pictures(count, height, width):
    return torch.rand(count, 3, height, width, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("name", RANDOM)
@given(height=st.integers(1, 24), width=st.integers(1, 24), step=st.integers(0, 99))
def test_a_view_depends_on_its_own_image_alone(name, height, width, step):
    x = pictures(3, height, width).requires_grad_()
    together = RANDOM[name](x, rows(3, step))
    assert together.shape == x.shape
    assert torch.allclose(together[2:], RANDOM[name](x[2:], rows(1, step, seeds=[2])), atol=1e-5)
    assert not torch.autograd.grad(together[2].sum(), x)[0][:2].any()


@pytest.mark.parametrize("name", RANDOM)
def test_steps_and_copies_get_other_views(name):
    x = pictures(8, 24, 24)
    first, later, other = (RANDOM[name](x, own) for own in (rows(8), rows(8, step=1), rows(8, copy=5)))
    assert not torch.equal(first, later)
    assert not torch.equal(first, other)


def test_sia_keeps_the_pixels_of_blocks_that_it_only_moves(monkeypatch):
    real = type(rows(1)).uniform
    # The first five of the seven operations roll and flip.
    monkeypatch.setattr(type(rows(1)), "uniform", lambda *given: real(*given) * (5 / 7 if given[1] == "sia" else 1))
    x = pictures(8, 30, 21)
    moved = views.transformed_blocks(x, rows(8))
    assert not torch.equal(moved, x)
    assert torch.equal(moved.flatten(2).sort().values, x.flatten(2).sort().values)


def test_bsr_without_turning_shows_each_part_once(monkeypatch):
    real = type(rows(1)).uniform
    monkeypatch.setattr(
        type(rows(1)), "uniform", lambda *given: real(*given) * 0 + 0.5 if given[1] == "bsr angles" else real(*given)
    )
    x = pictures(4, 96, 96).requires_grad_()
    (uses,) = torch.autograd.grad(views.shuffled_blocks(x, rows(4)).sum(), x)
    assert ((uses - 1).abs() < 1e-3).float().mean() > 0.8
    assert uses.mean() == pytest.approx(1, abs=0.02)


def test_sim_halves_each_copy_in_rounds_of_five():
    assert [views.dimmed(torch.ones(1, 1, 1, 1), rows(1, copy=n)).item() for n in (0, 1, 4, 5)] == [1, 0.5, 1 / 16, 1]


@pytest.mark.parametrize(("step", "hidden"), [(0, 0.34), (4, 0.5), (9, 0.7)])
def test_map_hides_a_rising_share_of_the_perturbation(step, hidden):
    space = Linf([torch.zeros(3, 400, 400), torch.zeros(3, 10, 10)], 16)
    mask = Mask(space, [(100, 100), (2, 2)], (0.3, 0.7), 10)
    seen = mask(torch.ones(2, 3, 400, 400), rows(2, step))
    assert 1 - seen[0].mean() == pytest.approx(hidden, abs=0.015)
    assert ((seen[0] > 0) & (seen[0] < 1)).float().mean() > 0.5
    assert not seen[1, :, 10:].any()
    assert torch.equal(seen, mask(torch.ones(2, 3, 400, 400), rows(2, step, copy=3)))
    hard = replace(mask, interpolation="nearest")(torch.ones(2, 3, 400, 400), rows(2, step))
    assert hard.unique().tolist() == [0, 1]


def test_tim_spreads_the_gradient_and_leaves_the_picture():
    x = pictures(1, 31, 31).requires_grad_()
    seen = Smoothed(15)(x, rows(1))
    (gradient,) = torch.autograd.grad(seen[0, 0, 15, 15], x)
    assert torch.equal(seen, x)
    assert (gradient.count_nonzero(), gradient.sum()) == (225, pytest.approx(1))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch = nn.ReLU()

    def forward(self, x):
        return x + 2 * self.branch(x)


def test_sgm_weakens_each_branch_and_no_shortcut():
    x = torch.ones(1, requires_grad=True)
    before = x + x.relu()  # Outside the model.
    y = nn.Sequential(Residual(), Residual())(before)
    assert favour_skips(y, before, 0.25) == 2
    assert torch.autograd.grad(y, x)[0] == 2 * (1 + 2 * 0.25) ** 2


def test_a_soft_relu_changes_the_gradient_alone():
    stock, x = nn.Sequential(nn.ReLU()), torch.linspace(-1, 1, 9, requires_grad=True)
    y = with_soft_relus(stock, 5)(x)
    assert torch.equal(y, x.relu())
    assert torch.allclose(torch.autograd.grad(y.sum(), x)[0], (5 * x).sigmoid())
    assert type(stock[0]) is nn.ReLU


def test_the_trunk_leaves_out_what_a_shortcut_passes_by():
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU(), nn.Sequential(Residual(), Residual()), nn.Flatten())
    assert trunk(model, pictures(1, 8, 8)) == ["1", "2.0", "2"]


def towards(goal, noted):
    def objective(x, own):
        noted.append((255 * x).round().flatten(1)[:, 0].tolist())
        loss = (255 * x - goal).square().flatten(1).sum(1) * (1 + x.new_tensor(own.copies))
        return Score(loss, loss == 0, loss, loss < 0)

    return objective


def grey(count, objective, update, steps, **more):
    space = Linf([torch.full((3, 1, 1), 100.0)] * count, 50)
    return Attack(space, [], objective, update(space), torch.zeros_like(space.clean), steps, lambda _: 2, **more)


@pytest.mark.parametrize(("at_once", "passes"), [(1, [2, 2, 2]), (4, [4, 2]), (6, [6])])
def test_copies_sum_their_gradients_however_they_are_batched(at_once, passes):
    noted, gradients = [], []
    update = lambda space: Steepest(lambda gradient: gradients.append(gradient) or gradient)  # noqa: E731
    list(optimise(grey(2, towards(90, noted), update, 1, copies=3, rows_at_once=at_once, keep_last=True)))
    assert [len(one) for one in noted] == passes
    assert torch.allclose(gradients[0], torch.tensor(2.0 * 10 * 255 * (1 + 2 + 3)))


def test_looking_ahead_costs_no_pass_and_saves_the_real_image():
    noted, momentum = [], Momentum(torch.sign, 1)
    parts = grey(1, towards(0, noted), lambda _: momentum, 3, keep_last=True, referee=towards(0, noted))
    *_, last = optimise(replace(parts, ahead=lambda delta: momentum.ahead(2, delta)))
    assert noted == [[100], [98 - 2], [96 - 4]]
    assert last.best.unique() == 94


def test_variance_tuning_adds_how_the_neighbours_differed():
    gradients = []
    plain = Steepest(lambda gradient: gradients.append(gradient[0, 0].item() / 510) or gradient.sign())
    update = VarianceTuned(plain, 2, lambda: torch.tensor(7.0))
    list(optimise(grey(1, towards(0, []), lambda _: update, 2, keep_last=True)))
    assert gradients == pytest.approx([100, 98 + 7])
