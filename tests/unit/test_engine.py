"""The loop on linear models, whose optimum is known."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import rows
from torch.nn import functional as F

from workbench.engine.loop import Attack, Score, optimise
from workbench.engine.objectives import ClassObjective
from workbench.engine.perturbations import L2, Linf
from workbench.engine.updates import Adam, Momentum, Steepest

UPDATES = {
    "steepest": lambda space: Steepest(space.steepest),
    "momentum": lambda space: Momentum(space.steepest, 1),
    "adam": lambda space: Adam(space.unit, 0.9),
}


def random(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def scored(loss, done=None):
    return Score(loss, loss < 0, loss, torch.zeros_like(loss, dtype=torch.bool) if done is None else done)


def linear(weights):
    return lambda x, rows: scored((x * weights[rows.members]).flatten(1).sum(1))


def attack(space, objective, update="steepest", steps=8, **more):
    start = more.pop("start", torch.zeros_like(space.clean))
    parts = Attack(space, [], objective, UPDATES[update](space), start, steps, lambda _: space.eps / 4, **more)
    return list(optimise(parts))


@pytest.mark.parametrize("update", UPDATES)
def test_linf_reaches_the_corner(update):
    image, weights = (random(0, 3, 8, 8) * 150 + 128).clamp(0, 255).round(), random(1, 1, 3, 8, 8)
    best = attack(Linf([image], 16), linear(weights), update)[-1].best
    assert torch.equal(best, (image - 16 * weights.sign()).clamp(0, 255))


@pytest.mark.parametrize(("eps", "share"), [(2000, 0.995), (20, 0.4)])
def test_l2_keeps_its_strength_through_rounding(eps, share):
    """At 20 levels the optimum moves a pixel by a fifth of a level, which plain rounding would erase."""
    image, weights = torch.full((3, 60, 60), 128.0), random(1, 1, 3, 60, 60)
    delta = attack(L2([image], eps), linear(weights))[-1].best - image
    assert delta.norm() <= eps
    assert -(delta * weights).sum() >= share * eps * weights.norm()


@given(
    norm=st.sampled_from([Linf, L2]),
    update=st.sampled_from(list(UPDATES)),
    eps=st.integers(1, 255),
    sizes=st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=3),
    seed=st.integers(0, 99),
)
def test_every_step_is_a_file_within_the_budget(norm, update, eps, sizes, seed):
    images = [(random(seed, 3, *size) * 150 + 128).clamp(0, 255).round() for size in sizes]
    space = norm(images, eps)
    start = space.noise([torch.Generator().manual_seed(seed) for _ in images])
    for state in attack(space, linear(random(seed + 1, *space.clean.shape)), update, steps=4, start=start):
        assert torch.equal(state.current, state.current.round().clamp(0, 255))
        assert torch.equal(space.stack(space.unstack(state.current)), state.current), "the padding moved"
        assert (state.current - space.clean).flatten(1).norm(2 if norm is L2 else torch.inf, 1).max() <= eps


def test_a_finished_image_is_dropped_and_kept_as_it_was():
    batches = []

    def objective(x, rows):
        members = rows.members
        batches.append(members.tolist())
        loss = x.flatten(1).mean(1)
        return scored(loss, loss * 255 < 95)

    last = attack(Linf([torch.full((3, 2, 2), level) for level in (100.0, 200.0)], 16), objective, early_stop=True)[-1]
    assert batches == [[0, 1]] * 3 + [[1]] * 6
    assert last.steps_used.tolist() == [2, 8]
    assert last.best[:, 0, 0, 0].tolist() == [92, 184]


@pytest.mark.parametrize(("keep_last", "level"), [(False, 96), (True, 92)])
def test_best_or_last(keep_last, level):
    def overshot(x, _):
        return scored((x.flatten(1).mean(1) * 255 - 95).abs())

    states = attack(Linf([torch.full((3, 1, 1), 100.0)], 16), overshot, steps=2, keep_last=keep_last)
    assert states[-1].best.unique().tolist() == [level]


def test_an_update_may_look_elsewhere():
    space, losses = Linf([torch.full((3, 1, 1), 100.0)], 16), []

    def look_ahead(delta, at):
        losses.extend((at(delta).loss.item(), at(delta + 2).loss.item()))
        return -at(delta + 2).gradient.sign()

    objective = linear(torch.full((1, 3, 1, 1), 85.0))
    list(optimise(Attack(space, [], objective, look_ahead, torch.zeros(1, 3, 1, 1), 1, lambda _: 1)))
    assert losses == pytest.approx([100, 102])


@pytest.mark.parametrize("targeted", [True, False])
def test_the_class_loss_points_where_cross_entropy_does(targeted):
    logits, classes = random(0, 2, 5).requires_grad_(), torch.tensor([1, 3])
    score = ClassObjective(lambda x, _: x, classes, targeted, 0.9)(logits, rows(2))
    (ours,) = torch.autograd.grad(score.loss.sum(), logits)
    (theirs,) = torch.autograd.grad(F.cross_entropy(logits, classes), logits)
    assert F.cosine_similarity(ours, theirs).tolist() == pytest.approx([1 if targeted else -1] * 2)


def test_the_class_loss_has_a_gradient_when_the_model_is_certain():
    logits = torch.tensor([[500.0, 0.0]], requires_grad=True)
    score = ClassObjective(lambda x, _: x, torch.tensor([0]), False, 0.9)(logits, rows(1))
    assert torch.autograd.grad(score.loss.sum(), logits)[0].tolist() == [[1, -1]]
