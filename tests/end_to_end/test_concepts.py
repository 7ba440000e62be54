"""The concept lab, on a small model whose channels are known, and on a real one."""

import csv
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support import CAT, noise_image, picture_folder, pixels
from torch import nn

import workbench
from workbench import InputError, textures
from workbench.attacks.concept.albums import ordinary_album
from workbench.judge.concept_verdicts import Shifts
from workbench.judge.probes import Concept, parts
from workbench.models.twin import to_tensor
from workbench.runs.concepts.wording import verdict


def colour_net():
    """Its layer 1 holds red, green and blue, each also turned over."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 6, 1), nn.ReLU(), nn.Conv2d(6, 8, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    net[0].weight.data = torch.cat([torch.eye(3), -torch.eye(3)])[..., None, None]
    net[0].bias.data = torch.tensor([0, 0, 0, 1, 1, 1.0])
    return net.extend([nn.Flatten(), nn.Linear(8, 3)])


def tinted(folder, tint, count=40):
    folder.mkdir(parents=True)
    dice = np.random.default_rng(sum(tint) + len(folder.name))
    for n in range(count):
        Image.fromarray(np.uint8(dice.integers(90, 130, (24, 24, 3)) + dice.integers(-6, 6, 3) + tint)).save(
            folder / f"{n}.png"
        )
    return folder


@pytest.fixture
def lab(tmp_path):
    for name, tint in (("red", (60, 0, 0)), ("blue", (0, 0, 61)), ("grey", (0, 0, 0))):
        tinted(tmp_path / "dtd" / "images" / name, tint)
    given = {
        "images": picture_folder(tmp_path / "in", 2, (24, 24)),
        "model": colour_net(),
        "library": tmp_path / "dtd",
        "concept": "Red",
        "others": "blue,red",
        "negatives": tinted(tmp_path / "ordinary", (0, 0, 0)),
        "layer": "1",
        "steps": 12,
    }
    return lambda **changes: workbench.concept(**given | changes)


@pytest.mark.parametrize(("direction", "sign"), [("add", 1), ("suppress", -1)])
def test_the_concept_moves_in_the_saved_file_and_the_controls_say_so(lab, direction, sign):
    run = lab(direction=direction)
    found = run.summary.concept
    assert list(found.arms) == ["main", "bim", "opposite", "other-1"]
    assert [arm.images for arm in found.arms.values()] == [2, 2, 1, 1]
    assert (found.accuracy.hits, found.accuracy.present, found.accuracy.false_alarms) == (10, 10, 0)
    change = pixels(run.adversarial("0")) - pixels(run.clean("0"))
    assert sign * change[..., 0].mean() > 14
    assert sign * (pixels(run.arm("opposite", "0")) - pixels(run.clean("0")))[..., 0].mean() < -14
    assert np.abs(pixels(run.arm("bim", "1")) - pixels(run.clean("1"))).max() == 16

    stored, layer = load_file(run.folder / "concept.safetensors"), colour_net()[:2]
    clean, adversarial = (layer(to_tensor(Image.open(f))).mean((1, 2)) for f in (run.clean("0"), run.adversarial("0")))
    shifts = (stored["vectors"] @ (adversarial - clean) / (stored["absent"] @ stored["vectors"].T).std(0)).tolist()
    own = run.record("0").verdict.arms["main"].shifts
    assert (own.attacked, own.independent) == pytest.approx((shifts[0], np.mean(shifts[1:])), rel=1e-3)
    assert len(list(csv.DictReader((run.folder / "results.csv").open()))) == 6
    report = (run.folder / "report.html").read_text()
    assert all(title in report for title in ("Adding against suppressing", "One concept against another", "Flow field"))


def test_a_vector_serves_again_only_at_its_own_model_and_layer(lab, tmp_path):
    first = lab(compare=False)
    again = lab(concept=first.folder, compare=False)
    assert again.adversarial("1").read_bytes() == first.adversarial("1").read_bytes()
    with pytest.raises(InputError, match="learned from some of these very images"):
        lab(concept=first.folder, images=tmp_path / "ordinary" / "3.png")
    other = colour_net()
    other[2].bias.data += 1
    for changes in ({"layer": "3"}, {"pooling": "max"}, {"model": other}):
        with pytest.raises(InputError, match=r"was learned at 1 \(mean pooling\)"):
            lab(concept=first.folder / "concept.safetensors", **changes)


def test_bad_concepts_are_refused(lab, tmp_path):
    copies = tmp_path / "copies"
    copies.mkdir()
    for n in range(20):
        noise_image(8, 8, n % 5).save(copies / f"{n}.png")
    for changes, sentence in (
        ({"concept": "grey"}, "no surer than chance"),
        ({"concept": copies}, "has 5 pictures that can be used"),
        ({"concept": tmp_path / "dtd"}, "give it as the library"),
        ({"concept": "stripes"}, "did you mean 'striped'"),
        ({"concept": CAT}, "is not a concept's file"),
        ({"layer": "layer4"}, "Its layers are 1, 3"),
    ):
        with pytest.raises(InputError, match=sentence):
            lab(**changes)


def test_an_interrupted_run_goes_on_with_its_controls(lab, tmp_path):
    def crash(event):
        if getattr(event, "step", 0) == 5:
            raise KeyboardInterrupt

    given = {"preset": "apple-stripes", "compare": False}
    with pytest.raises(KeyboardInterrupt):
        lab(out=tmp_path / "out", on_event=crash, **given)
    resumed, whole = lab(out=tmp_path / "out", **given), lab(**given)
    assert resumed.summary == whole.summary


def test_a_module_takes_pictures_of_any_shape_and_bim_reaches_the_budget_in_one_step(lab, tmp_path):
    for name, size in (("a", (32, 24)), ("b", (24, 6)), ("c", (6, 40)), ("d", (3, 3))):
        noise_image(*size).save(tmp_path / "in" / f"{name}.png")
    run = lab(steps=1, layer="")
    assert {verdict.arms["bim"].distortion.linf for _, verdict in run.verdicts()} == {16}
    assert (run.summary.images, run.manifest.settings["layer"]) == (6, "3")


def test_the_default_layer_is_one_that_the_class_depends_on(classifier):
    assert [classifier(name).last_layer for name in ("resnet18", "vit-small")] == ["layer4", "blocks.10"]


def test_built_in_negatives_keep_their_photos_apart():
    keys = ordinary_album(120, 0).keys
    photos = [{keys[n].split()[0] for n in part} - {"clutter"} for part in parts(range(120))]
    assert all(photos)
    assert sum(map(len, photos)) == len(set().union(*photos))


def test_no_picture_serves_two_probes_or_a_probe_and_the_test():
    """Each picture has a channel of its own, so a probe's vector shows which it has seen."""
    pictures = torch.eye(80)
    concept = Concept.learn("any", pictures[:40], pictures[40:])
    seen = torch.cat([concept.vectors.abs() > 1e-6, concept.present.bool(), concept.absent.bool()])
    assert seen.sum(0).tolist() == [1] * 80
    assert not concept.beats_chance


@pytest.mark.parametrize(
    ("attacked", "independent", "random", "bim", "other", "opening"),
    [
        (0.5, 0.5, 0, 0, 0, "Nothing moved"),
        (-30, -30, 0, 0, 0, "It moved the other way"),
        (30, 25, 5, 40, 0, "BIM does as much"),
        (30, 10, 1, 0, 0, "Only the probe was fooled"),
        (30, 25, 15, 0, 0, "The layer was disturbed at large"),
        (30, 25, 5, 20, 0, "BIM does nearly as much"),
        (30, 25, 5, -20, -20, "The probes moved, but not for “red” alone"),
        (30, 25, 5, -20, 10, "The model's own “red” direction moved"),
    ],
)
def test_the_verdict_follows_the_controls(attacked, independent, random, bim, other, opening):
    for sign in (1, -1):
        shifts = {
            "main": Shifts.model_construct(
                attacked=sign * attacked,
                independent=sign * independent,
                random=random,
                by_concept={"red": attacked, "blue": other},
            ),
            "bim": Shifts.model_construct(independent=sign * bim),
        }
        found = SimpleNamespace(name="red", arms={name: SimpleNamespace(shifts=own) for name, own in shifts.items()})
        assert verdict(found, sign).text.startswith(opening)


def test_a_sweep_of_weights_on_a_vit_confined_to_the_object(tmp_path, classifier, monkeypatch):
    for name, draw in (("stripes", lambda n: textures.texture("striped", n)), ("plain", textures.clutter)):
        (tmp_path / name).mkdir()
        for n in range(20):
            draw(n).save(tmp_path / name / f"{n}.png")
    shutil.copy(CAT, tmp_path)
    (tmp_path / "study.yaml").write_text(
        "Command: Concept\nplot: shift\ngrid: {weight: [0, 100]}\n"
        "settings: {model: vit-small, images: cat.jpg, steps: 3, concept: stripes,"
        " negatives: plain, others: ' ', compare: false, confine: true, layer: blocks.8}"
    )
    model, passes = classifier("vit-small"), []
    real = type(model).stock_layers
    monkeypatch.setattr(type(model), "stock_layers", lambda *given: passes.append(1) or real(*given))
    sweep = workbench.sweep(tmp_path / "study.yaml")
    assert sweep.rows[1].shift > max(1, 2 * abs(sweep.rows[0].shift))
    assert len(passes) < 2 * 40  # Three runs, the timing one included, share the pictures' activations.
    assert "Concept shift against success" in (sweep.folder / "report.html").read_text()
    found = workbench.open_run(sweep.folder / "runs" / sweep.rows[1].runs[0]).summary.concept
    assert found.arms["main"].shifts.on_object == 1 > found.arms["bim"].shifts.on_object
