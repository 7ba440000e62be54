"""Coming back to a run: behind defences, once more, and after a crash."""

import errno
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import CAT, noise_image, picture_folder, tiny_net

import workbench
from workbench import InputError
from workbench.attacks.presets import preset_text, resolve
from workbench.defences import USUAL, Defence
from workbench.events import Progress
from workbench.models.defended import through
from workbench.models.twin import to_tensor
from workbench.runs import history
from workbench.runs.folder import held
from workbench.runs.report import report_html
from workbench.runs.tasks import events_of

STORED = sorted((Path(__file__).parents[1] / "stored").iterdir())


@pytest.fixture
def images(tmp_path):
    return picture_folder(tmp_path / "in", 5)


@given(st.sampled_from(USUAL.split(",")), st.integers(2, 20), st.integers(2, 20))
def test_the_attack_meets_the_real_defence_and_gets_a_gradient(text, width, height):
    defence, image = Defence.parse(text), noise_image(width, height)
    x = to_tensor(image)[None].requires_grad_()
    defended = through(defence, x)
    assert torch.equal(defended[0], to_tensor(defence(image)))
    assert defence(image) != image
    assert torch.autograd.grad(defended.sum(), x)[0].mean() == pytest.approx(1, abs=1e-4)


def test_a_defence_that_stops_an_attack_falls_to_one_that_knows_it(classifier):
    run = workbench.classifier(CAT, "resnet18", target="toaster", eps=8, fit="squash", confidence=0.5)
    sweep = workbench.defend(run.folder, defences="JPEG:50, blur")
    rates = {(row.labels["defence"], "own" in row.labels["attack"]): row.asr.rate for row in sweep.rows}
    assert rates == {("none", True): 1} | {(d, own): 1 - own for d in ("jpeg:50", "blur:1") for own in (True, False)}
    adapted = workbench.open_run(sweep.folder / "runs" / sweep.rows[-2].runs[0])
    compressed = Defence("jpeg", 50)(Image.open(adapted.adversarial("cat")))
    assert classifier("resnet18").stock_logits([compressed], "squash").argmax() == 859
    assert "Behind the best of these defences" in sweep.digest().headline.text


@pytest.mark.parametrize(
    ("attack", "settings"),
    [
        (workbench.classifier, {"steps": 2}),
        (workbench.query, {"preset": "par", "queries": 20}),
        (workbench.audit, {"eps": 8, "surrogates": "", "steps": 2, "targets": 0, "squares": 0}),
        (workbench.patch, {"target": 1, "size": 4, "input_size": 16, "steps": 2, "placements": 2}),
    ],
)
def test_every_kind_of_run_meets_defences_and_repeats(attack, settings, images):
    net = tiny_net()
    run = attack(images, net, **settings)
    sweep = workbench.defend(run.folder, net, defences="bits:1")
    assert (len(sweep.rows), sweep.record.failures) == (3, {})
    assert (sweep.rows[0].asr, sweep.rows[0].clean[1].rate) == (run.summary.asr, 1)
    again = workbench.rerun(run.folder, net)
    same, count = again.manifest.notes[-1].partition(": ")[2].split()[:3:2]
    assert (same, again.summary) == (count, run.summary)
    with pytest.raises(InputError, match="Python object"):
        workbench.rerun(run.folder)


def test_clean_accuracy_behind_a_defence_is_the_stock_models(images):
    net, pictures = tiny_net().eval(), [Image.open(file) for file in sorted(images.iterdir())]
    plain, defended = (
        net(torch.stack([to_tensor(change(picture)) for picture in pictures])).argmax(1)
        for change in (lambda picture: picture, Defence("noise", 128))
    )
    (images / "labels.csv").write_text("filename,label\n" + "".join(f"{n}.png,{int(c)}\n" for n, c in enumerate(plain)))
    sweep = workbench.defend(workbench.classifier(images, net).folder, net, defences="noise:128", adapt=False)
    title, rate = sweep.rows[1].clean
    assert (title, rate.successes) == ("Clean accuracy", (plain == defended).sum())
    assert rate.rate < 1
    assert "flatter" in sweep.digest().notes[0]


def test_a_vlms_run_meets_a_defence(tiny, few_prompts):
    run = workbench.vlm(CAT, tiny("llava"), steps=1, max_side=32, **few_prompts)
    sweep = workbench.defend(run.folder, defences="bits:1")
    runs = [workbench.open_run(sweep.folder / "runs" / row.runs[0]) for row in sweep.rows]
    assert [own.manifest.model.processor.get("defence") for own in runs] == [None, "bits:1", "bits:1"]
    assert runs[1].adversarial("cat").read_bytes() == run.adversarial("cat").read_bytes()
    assert runs[2].adversarial("cat").read_bytes() != run.adversarial("cat").read_bytes()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("classifier", {"preset": "mifgsm", "steps": 9, "batch_size": 2}),
        ("query", {"preset": "par"}),
        ("patch", {"target": 1, "size": 4, "input_size": 16, "placements": 1}),
    ],
)
def test_a_stopped_run_repeats_to_the_step_that_it_reached(kind, settings, images):
    net, seen = tiny_net(), []
    asked = resolve(workbench.attacks.settings.KINDS[kind], settings | {"images": images, "model": "Sequential"})
    for event in events_of(asked, modules={"Sequential": net}, stop=lambda: len(seen) >= 14):
        seen.extend([event] * isinstance(event, Progress))
    again = workbench.rerun(event.folder, net)
    same, count = again.manifest.notes[-1].partition(": ")[2].split()[:3:2]
    assert (again.status, same) == ("stopped", count)


def test_a_killed_run_shows_as_interrupted_and_resumes(tmp_path):
    out, images = tmp_path / "home" / "run", picture_folder(tmp_path / "in", 3)
    flags = ["--images", images, "--model", "resnet18", "--preset", "bim", "--batch-size", "1", "--out", out]
    with subprocess.Popen([sys.executable, "-m", "workbench", "classifier", *flags]) as job:
        while not (out / "records" / "0.json").exists():
            assert job.poll() is None
            time.sleep(0.02)
        assert [entry.status for entry in history.entries(out.parent)] == ["running"]
        job.kill()
    assert [entry.status for entry in history.entries(out.parent)] == ["interrupted"]
    first = (out / "adversarial" / "0.png").stat().st_mtime_ns
    list(events_of(history.settings_in(out, out=out)))
    assert (workbench.open_run(out).summary.images, history.entries(out.parent)[0].status) == (3, "finished")
    assert (out / "adversarial" / "0.png").stat().st_mtime_ns == first


def test_a_full_disk_leaves_whole_files_and_a_run_that_resumes(images, tmp_path, monkeypatch):
    write, net, out = Path.write_bytes, tiny_net(), tmp_path / "run"

    def scarce(path, content):
        if len(list(out.glob("records/*.json"))) < 2:
            return write(path, content)
        write(path, content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(Path, "write_bytes", scarce)
        with pytest.raises(InputError, match="disk is full"):
            workbench.classifier(images, net, out=out)
    run = workbench.open_run(out)
    assert (run.status, len(list(run.records())), list(out.rglob("*.partial"))) == ("interrupted", 2, [])
    assert workbench.classifier(images, net, out=out).summary.images == 5


def test_two_jobs_never_share_a_folder(images, tmp_path):
    with held(tmp_path / "run"), pytest.raises(InputError, match="Another job"):
        workbench.classifier(images, tiny_net(), out=tmp_path / "run")


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_folder_of_each_kind_opens_whole(folder, tmp_path):
    opened = history.open_any(folder)
    if (folder / "sweep.json").exists():
        assert opened.rows
        assert opened.digest().tables
        assert opened.body()
        return
    stored = json.loads((folder / "run.json").read_bytes())
    assert opened.summary.model_dump(mode="json", exclude_unset=True) == stored["summary"]
    assert all(record.verdict for record in opened.records())
    assert opened.manifest.model.source in report_html(opened)
    if stored["command"]:
        settings = history.settings_in(folder)
        (preset := tmp_path / "saved.yaml").write_text(preset_text(settings, "Mine: <b>"))
        files = {name: v for name, v in settings if isinstance(v, Path) or name == settings.positional}
        again = resolve(type(settings), files | {"preset": preset})
        assert again.model_dump(exclude={"preset", "device"}) == settings.model_dump(exclude={"preset", "device"})


def test_the_stored_folders_cover_every_kind(tmp_path):
    shutil.copytree(STORED[0].parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "run.json").write_text("{")
    entries = history.entries(tmp_path)
    assert {entry.kind for entry in entries} >= {*workbench.attacks.settings.KINDS, "sweep"}
    history.delete(entries[0])
    assert (history.entries(tmp_path), entries[0].folder.exists()) == (entries[1:], False)
