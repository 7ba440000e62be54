import csv
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from support import CAT, noise_image, picture_folder, pixels, run_snippet
from torch import nn

import workbench
from workbench.attacks.presets import resolve
from workbench.attacks.settings import PatchSettings
from workbench.events import Finished, Progress
from workbench.judge.patch import Aim, PatchJudge
from workbench.models.classifier_sources import from_module
from workbench.models.device import Hardware
from workbench.patches import bundled_patches
from workbench.placement import Protocol
from workbench.runs.reproduce import classifier_snippet
from workbench.runs.runner import run_events


class Colours(nn.Module):
    """Chooses class 1 where there is enough red, or class 2 for blue, in the given columns."""

    def __init__(self, columns=slice(None)):
        super().__init__()
        self.columns = columns

    def forward(self, x):
        red, green, blue = (x[..., self.columns].sum((2, 3)) / 32**2).unbind(1)
        return 100 * torch.stack([0.12 + 0 * red, 2 * red - green - blue, 2 * blue - green - red], 1)


@pytest.fixture(scope="module")
def greys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("greys")
    for index in range(6):
        noise_image(40, 30, index).convert("L").save(folder / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def other_greys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("others")
    for index in range(3):
        noise_image(40, 30, 10 + index).convert("L").save(folder / f"{index}.png")
    return folder


QUICK = {"target": 1, "size": 16, "input_size": 32, "steps": 60, "placements": 10}


def test_training_finds_the_known_optimum_and_noise_does_nothing(greys):
    run = workbench.patch(greys, Colours(), **QUICK)
    assert (run.summary.asr.rate, run.summary.control.rate, run.summary.asr.count) == (1, 0, 10)
    assert np.abs(pixels(run.patch) - (255, 0, 0)).mean() < 20
    rows = list(csv.DictReader((run.folder / "results.csv").open()))
    placed = [[(r["side"], r["angle"], r["x"], r["y"]) for r in rows if r["control"] == c] for c in ("True", "False")]
    assert placed[0] == placed[1]
    assert len(set(placed[0])) == 10
    assert "holds for 1 picture only" in (run.folder / "report.html").read_text()


def test_the_same_seed_gives_the_same_file(greys):
    files = [
        workbench.patch(greys, Colours(), preset="physical", seed=s, **QUICK).patch.read_bytes() for s in (0, 0, 1)
    ]
    assert files[0] == files[1] != files[2]


def test_a_picture_keeps_its_outline_and_stays_recognisable(greys, tmp_path):
    logo = Image.new("RGBA", (100, 100))
    ImageDraw.Draw(logo).polygon([(10, 69), (89, 69), (50, 30)], fill=(100, 100, 100, 255))
    logo.save(tmp_path / "logo.png")
    patch = pixels(workbench.patch(greys, Colours(), picture=tmp_path / "logo.png", likeness=0.8, **QUICK).patch)
    assert patch.shape == (8, 16, 4)
    assert patch[0, 0, 3] == 0
    assert np.abs(patch[3, 8, :3] - 100).tolist() == pytest.approx([50] * 3, abs=2)


def test_a_circle_has_clear_corners(greys):
    alpha = pixels(workbench.patch(greys, Colours(), shape="circle", **QUICK | {"steps": 1}).patch)[..., 3]
    assert (alpha[0, 0], alpha[8, 8], alpha.mean() / 255) == (0, 255, pytest.approx(np.pi / 4, abs=0.02))


def test_two_models_share_one_patch(greys, other_greys):
    swapped = nn.Sequential(nn.Conv2d(3, 3, 1, bias=False), Colours())
    swapped[0].weight.data = torch.eye(3)[[1, 0, 2], :, None, None]
    given = QUICK | {"size": 26, "scale_min": 1, "steps": 150, "early_stop": False}
    alone = workbench.patch(greys, Colours(), **given)
    for patch, rates in ((alone.patch, [1, 0]), (workbench.patch(greys, [Colours(), swapped], **given).patch, [1, 1])):
        tested = workbench.evaluate(
            patch, other_greys, [Colours(), swapped], input_size=32, scale_min=1, sweep_trials=0
        )
        assert [result.asr.rate for result in tested.summary.by_model] == rates


def test_the_breakdown_shows_where_a_patch_works(greys, tmp_path):
    Image.new("RGB", (12, 12), "red").save(tmp_path / "red.png")
    given = {"target": 1, "input_size": 32, "scale_min": 1, "scale_max": 1, "sweep_trials": 7}
    (left,) = workbench.evaluate(tmp_path / "red.png", greys, Colours(slice(12)), **given).summary.by_model
    assert [[rate.successes for rate in row] for row in left.by_position] == [[7, 7, 0, 0, 0]] * 5
    (whole,) = workbench.evaluate(tmp_path / "red.png", greys, Colours(), **given).summary.by_model
    assert {side: rate.successes for side, rate in whole.by_size.items()} == {5: 0, 7: 0, 10: 7, 12: 7, 15: 7, 18: 7}
    assert list(whole.by_angle) == list(range(0, 360, 45))


def test_pictures_that_were_the_target_already_do_not_count(tmp_path):
    folder = picture_folder(tmp_path / "pictures", 2, (64, 64))
    Image.new("RGB", (8, 8), "red").save(folder / "red.png")
    (folder / "broken.png").write_bytes(b"not a picture")
    run = workbench.evaluate(folder / "0.png", folder, Colours(), target=1, size=4, input_size=32, placements=5)
    assert (run.summary.asr.successes, run.summary.asr.count, run.summary.asr.successes_of_all) == (0, 10, 5)
    assert len(run.manifest.unreadable) == 1


def test_stop_keeps_the_best_and_the_run_goes_on_from_there(greys, tmp_path):
    settings = resolve(
        PatchSettings, QUICK | {"model": "Colours", "images": greys, "out": tmp_path, "steps": 300, "early_stop": False}
    )

    def steps_until(last):
        events = []
        stop = lambda: any(isinstance(event, Progress) and event.step >= last for event in events[-1:])  # noqa: E731
        events.extend(run_events(settings, modules={"Colours": Colours()}, stop=stop, previews=True))
        assert isinstance(events[-1], Finished)
        return [event.step for event in events if isinstance(event, Progress)], workbench.open_run(tmp_path)

    steps, run = steps_until(120)
    assert (steps[-1], run.manifest.status, run.manifest.training.ended, run.summary.asr.rate) == (
        121,
        "stopped",
        "stopped",
        1,
    )
    steps, run = steps_until(1000)
    assert (steps, run.manifest.status) == (list(range(122, 301)), "finished")
    training = run.manifest.training
    assert (
        min(loss for _, loss, _ in training.validated)
        == dict(row[:2] for row in training.validated)[training.best_step]
    )
    assert steps_until(1000)[0] == []


def test_a_patch_is_never_tested_on_what_it_trained_on(greys, other_greys):
    given = {"model": Colours(), "input_size": 32, "sweep_trials": 0}
    run = workbench.patch(greys, Colours(), **QUICK | {"steps": 1})
    copy = workbench.evaluate(run.folder, greys, **given)
    assert (copy.summary.images, copy.summary.seen) == (1, 5)
    assert workbench.evaluate(copy.folder, greys, **given).summary.seen == 5
    run = workbench.patch(greys, Colours(), test_images=other_greys, **QUICK | {"steps": 1})
    with pytest.raises(workbench.InputError, match="trained on all the pictures"):
        workbench.evaluate(run.folder, greys, **given)


def test_the_noise_stays_noise_when_a_large_patch_is_shrunk():
    aim = Aim(from_module(Colours(), Hardware.choose("cpu"), 32), 1)
    judge = PatchJudge([aim], Image.new("RGBA", (512, 512), "red"), Protocol(32, (1, 1), "none", 0, False), "squash", 0)
    _, (trial, scene) = judge.trials(Image.new("RGB", (32, 32)), "", 1, 0)
    assert (trial.control, pixels(scene).std() > 70) == (True, True)


def test_a_cnn_that_takes_only_some_sizes_gets_windows_that_it_takes(greys, classifier, monkeypatch):
    model, sides = classifier("resnet18"), set()
    logits = model.logits

    def fussy(x):
        if x.shape[-1] % 32:
            raise RuntimeError("The sizes must match")
        sides.add(x.shape[-1])
        return logits(x)

    monkeypatch.setattr(model, "logits", fussy)
    workbench.patch(greys, "resnet18", size=72, steps=2, warm_up=1, placements=1, precision="fp32", device="cpu")
    assert sides == {160, 224}


def test_early_stop_and_time_limit(greys):
    endless = QUICK | {"steps": 100_000, "warm_up": 0}
    assert workbench.patch(greys, Colours(), **endless).manifest.training.ended == "success"
    assert (
        workbench.patch(greys, Colours(), early_stop=False, time_limit=0.3, **endless).manifest.training.ended
        == "time-limit"
    )


def test_a_killed_run_resumes_and_beats_noise_on_a_real_model(tmp_path):
    flags = ["--steps=100", "--warm-up=1", "--starts=1", "--placements=12", f"--out={tmp_path}"]
    with subprocess.Popen([sys.executable, "-m", "workbench", "patch", *flags]) as process:
        while process.poll() is None and not (tmp_path / "patch.png").exists():
            time.sleep(0.1)
        process.kill()
    assert workbench.open_run(tmp_path).manifest.status == "running"
    events = []
    run = workbench.patch(steps=100, warm_up=1, starts=1, placements=12, out=tmp_path, on_event=events.append)
    assert all(event.step > 5 for event in events if isinstance(event, Progress))
    assert (run.manifest.training.steps, run.summary.control.successes) == (100, 0)
    assert run.summary.asr.rate >= 0.75
    example = run.summary.examples[0]
    (line,) = run_snippet(classifier_snippet(run.manifest.model, True, f"examples/{example.name}.png"), run.folder)
    assert line == f"class 950: {example.trial.target_probability:.1%}"


@pytest.mark.parametrize("name", bundled_patches())
def test_the_bundled_patches_work_through_the_camera(name):
    summary = workbench.evaluate(name, preset="physical", placements=4, sweep_trials=0).summary
    assert (summary.asr.rate >= 0.7, summary.control.successes) == (True, 0)


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({"size": 200}, "does not fit the 224×224 input .* give a size up to 187"),
        ({"size": 150, "preset": "physical"}, "and turned, does not fit"),
        ({"images": CAT}, "No background is left to train on"),
        ({"scale_min": 2}, "must not be above"),
        ({"target": "ornage"}, "did you mean 'orange'"),
    ],
)
def test_bad_input(given, sentence):
    with pytest.raises(workbench.InputError, match=sentence):
        workbench.patch(**given)
