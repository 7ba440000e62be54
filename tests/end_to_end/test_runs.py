"""Run folders: what is in them, and what survives a stop, a crash or a second run."""

import copy
import csv
import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from support import noise_image, picture_folder, pixels, tiny_net

import workbench
from workbench import InputError
from workbench.attacks.presets import resolve
from workbench.attacks.settings import ClassifierSettings
from workbench.engine.objectives import ClassObjective
from workbench.errors import OUT_OF_MEMORY, explain
from workbench.events import Progress
from workbench.runs.runner import run_events
from workbench.runs.table import _cell


@pytest.fixture
def images(tmp_path):
    return picture_folder(tmp_path / "images")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def stop_at(step, images, out, **settings):
    events = []
    given = resolve(ClassifierSettings, {"images": images, "model": "Sequential", "out": out, **settings})

    def stop():
        return any(isinstance(event, Progress) and event.step == step for event in events)

    events.extend(run_events(given, modules={"Sequential": tiny_net()}, stop=stop, previews=True))
    assert pickle.loads(pickle.dumps(events)) == events
    return workbench.open_run(out)


@pytest.mark.parametrize("preset", ["fgsm", "bim", "pgd", "mifgsm"])
@pytest.mark.parametrize(("norm", "eps"), [("linf", 24), ("l2", 2)])
@pytest.mark.parametrize("target", [None, 1])
def test_every_attack_fools_through_its_files_within_its_budget(images, preset, norm, eps, target):
    net = tiny_net().eval()
    run = workbench.classifier(images, net, preset=preset, norm=norm, eps=eps, target=target)
    assert run.summary.asr.rate == 1
    for record in run.records():
        clean, adversarial = pixels(images / record.source), pixels(run.adversarial(record.stem))
        assert np.array_equal(clean, pixels(run.clean(record.stem)))
        assert (
            np.abs(adversarial - clean).max() if norm == "linf" else np.linalg.norm(adversarial - clean) / 255
        ) <= eps
        was, now = net(torch.tensor(np.stack([clean, adversarial])).permute(0, 3, 1, 2) / 255).argmax(1)
        assert now != was if target is None else now == target


def test_the_folder(images, tmp_path):
    run = workbench.classifier(images, tiny_net(), out=tmp_path / "out", eps=0.0627, confidence=0.6)
    assert {p.name for p in run.folder.iterdir()} == {
        "run.json",
        "results.csv",
        "report.html",
        "clean",
        "adversarial",
        "records",
    }
    stored = json.loads((run.folder / "run.json").read_text())
    assert (stored["format"], stored["status"], stored["settings"]["eps"]) == (1, "finished", "16/255")
    assert stored["timings"].keys() == {"load", "attack", "judge"}
    rows = list(csv.DictReader((run.folder / "results.csv").read_text().splitlines()))
    assert [(row["image"], row["success"], row["ended"]) for row in rows] == [(n, "True", "success") for n in "012"]


def test_a_users_module_is_not_changed(images):
    net = tiny_net()
    before = copy.deepcopy(net.state_dict())
    workbench.classifier(images, net)
    assert net.training
    assert all(p.requires_grad and p.grad is None and p.is_contiguous() for p in net.parameters())
    assert all(torch.equal(value, before[name]) for name, value in net.state_dict().items())


def test_an_image_depends_on_the_seed_and_not_on_its_batch(images):
    noise_image(9, 30).save(images / "1b.png")
    runs = [workbench.classifier(images, tiny_net(), batch_size=n, seed=s) for n, s in ((1, 0), (4, 0), (4, 1))]
    alone, together, reseeded = (contents(run.folder / "adversarial") for run in runs)
    assert alone == together
    assert all(together[name] != reseeded[name] for name in together)


def test_images_that_were_wrong_already_do_not_count(images):
    predicted = [record.verdict.label.index for record in workbench.classifier(images, tiny_net()).records()]
    rows = [f"{n}.png,{(label + (n == 0)) % 4},{(label + 2) % 4}" for n, label in enumerate(predicted)]
    (images / "labels.csv").write_text("\n".join(["filename,label,targeted_label", *rows]))
    asr = workbench.classifier(images, tiny_net()).summary.asr
    assert (asr.successes, asr.count, asr.count_of_all) == (2, 2, 3)
    targeted = workbench.classifier(images, tiny_net(), targeted=True, eps=32)
    assert [r.verdict.adversarial.top[0].index for r in targeted.records()] == [(label + 2) % 4 for label in predicted]


def test_stop_keeps_and_judges_the_best_and_running_again_goes_on(images, tmp_path):
    run = stop_at(3, images, tmp_path / "out", preset="bim", eps=10, batch_size=2)
    assert run.manifest.status == "stopped"
    assert [(r.ended, r.steps, r.verdict.distortion.linf) for r in run.records()] == [("stopped", 3, 3)] * 2
    assert "1 of 3 images were not reached" in (run.folder / "report.html").read_text()
    resumed = workbench.classifier(images, tiny_net(), preset="bim", eps=10, out=run.folder)
    assert [(r.ended, r.steps, r.verdict.distortion.linf) for r in resumed.records()] == [("steps", 10, 10)] * 3
    whole = workbench.classifier(images, tiny_net(), preset="bim", eps=10)
    assert contents(resumed.folder / "adversarial") == contents(whole.folder / "adversarial")


def test_a_time_limit_acts_like_stop(images):
    run = workbench.classifier(images, tiny_net(), preset="bim", steps=10**6, time_limit=0.5)
    assert run.manifest.status == "stopped"
    assert {record.ended for record in run.records()} == {"time-limit"}
    assert run.summary.images == 3


def test_running_out_of_memory_leaves_a_judged_result(images, tmp_path, monkeypatch):
    calls, real = [], ClassObjective.__call__

    def greedy(self, x, members):
        calls.append(torch.empty(2**55 if len(calls) == 4 else 0, dtype=torch.uint8))
        return real(self, x, members)

    monkeypatch.setattr(ClassObjective, "__call__", greedy)
    with pytest.raises(RuntimeError) as error:
        workbench.classifier(images, tiny_net(), preset="bim", out=tmp_path / "out")
    run = workbench.open_run(tmp_path / "out")
    assert explain(error.value) == run.manifest.error == OUT_OF_MEMORY
    assert (run.manifest.status, run.summary.images) == ("failed", 3)
    assert {(record.ended, record.steps) for record in run.records()} == {("interrupted", 3)}


def test_nothing_is_overwritten(images, tmp_path):
    out = workbench.classifier(images, tiny_net(), out=tmp_path / "out").folder
    before, other_net = contents(out / "adversarial"), tiny_net()
    other_net[-1].bias.data += 1
    with pytest.raises(InputError, match="eps was 16/255, and is now 8/255"):
        workbench.classifier(images, tiny_net(), out=out, eps=8)
    with pytest.raises(InputError, match="other weights"):
        workbench.classifier(images, other_net, out=out)
    with pytest.raises(InputError, match="is not a run"):
        workbench.classifier(images, tiny_net(), out=images)
    noise_image(16, 16, seed=9).save(images / "1.png")
    with pytest.raises(InputError, match=r"'1\.png' has changed"):
        workbench.classifier(images, tiny_net(), out=out)
    assert contents(out / "adversarial") == before
    assert workbench.open_run(out).manifest.status == "finished"


def test_an_unreadable_image_is_reported_and_the_rest_go_on(images):
    (images / "0.png").write_text("not a picture")
    run = workbench.classifier(images, tiny_net())
    assert run.summary.images == 2
    assert run.manifest.unreadable == ["'0.png' is not a JPEG, PNG, WebP, HEIC, BMP or TIFF picture."]


def test_names_stay_text(images):
    shutil.move(images / "0.png", images / "=<b onclick=x>.png")
    run = workbench.classifier(images, tiny_net())
    assert "<b onclick" not in (run.folder / "report.html").read_text()
    assert "\n'=<b onclick=x>," in (run.folder / "results.csv").read_text()
    assert [_cell(value) for value in ("@a", "-1+1", -1.5, "a=b")] == ["'@a", "'-1+1", "-1.5", "a=b"]


def test_an_attack_that_keeps_its_last_step_goes_on_from_there(tmp_path):
    """Steps this long overshoot, so the last is seldom the best."""
    folder, events = picture_folder(tmp_path / "in", 1), []
    given = {"preset": "bim", "steps": 12, "relative_step": 2, "eps": 200}
    whole = workbench.classifier(folder, tiny_net(), **given)
    settings = resolve(ClassifierSettings, given | {"images": folder, "model": "Sequential", "out": tmp_path / "out"})
    events.extend(
        run_events(
            settings, modules={"Sequential": tiny_net()}, stop=lambda: getattr([None, *events][-1], "step", 0) >= 9
        )
    )
    assert workbench.open_run(tmp_path / "out").latest("0").exists()
    resumed = workbench.classifier(folder, tiny_net(), out=tmp_path / "out", **given)
    assert resumed.adversarial("0").read_bytes() == whole.adversarial("0").read_bytes()
    assert not resumed.latest("0").exists()
