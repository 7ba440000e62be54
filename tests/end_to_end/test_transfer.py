"""Surrogates, victims and MAP."""

import csv
import gc
import shutil

import pytest
import torch
from PIL import Image
from support import CAT, picture_folder, pixels, tiny_net

import workbench
from workbench import InputError, paths
from workbench.attacks.presets import preset_names, resolve
from workbench.attacks.settings import ClassifierSettings, TransferSettings
from workbench.cli import main
from workbench.images import read_image
from workbench.judge.verdicts import ClassifierVerdict
from workbench.models import catalogue
from workbench.models.twin import to_tensor
from workbench.runs.sweeps.results import Sweep
from workbench.runs.tasks import events_of


@pytest.fixture
def images(tmp_path):
    return picture_folder(tmp_path / "clean", 6)


def top(net, file):
    return int(net.eval()(to_tensor(Image.open(file))[None]).argmax())


@pytest.mark.parametrize("preset", preset_names(ClassifierSettings))
def test_every_preset_fools_within_its_budget_whatever_the_batch(images, preset):
    given = {"preset": preset, "eps": 24, "steps": 5, "relative_step": 0.4, "map": preset == "bsr" or preset == "map"}
    one, many = (workbench.classifier(images, tiny_net(), batch_size=size, **given) for size in (1, 5))
    assert many.summary.max_linf <= 24
    assert many.summary.asr.successes >= 3
    assert (pixels(one.adversarial("4")) == pixels(many.adversarial("4"))).mean() > 0.9


def test_an_early_stop_is_not_fooled_by_a_view(images):
    run = workbench.classifier(images, tiny_net(), views="bsr,sim", copies=5, confidence=0.6, eps=64, start="clean")
    early = [record for record in run.records() if record.ended == "success"]
    assert early
    assert all(record.verdict.trials[0].success for record in early)


def test_victims_judge_the_saved_files_and_surrogates_are_no_transfer(images):
    nets = [tiny_net(seed) for seed in range(3)]
    run = workbench.classifier(images, nets[:2], victims=[nets[2], nets[0]], preset="mifgsm", eps=32)
    victims = run.summary.victims
    assert {name: victim.white_box for name, victim in victims.items()} == {
        "Sequential 2": True,
        "Sequential 3": False,
        "Sequential": True,
    }
    fooled = sum(top(nets[2], run.clean(str(n))) != top(nets[2], run.adversarial(str(n))) for n in range(6))
    assert run.summary.transfer["All victims"].successes == victims["Sequential 3"].asr.successes == fooled
    assert len(list(csv.DictReader((run.folder / "results.csv").open()))) == 6 * 4
    alone = workbench.classifier(images, nets[0], preset="mifgsm", eps=32)
    assert (pixels(alone.adversarial("0")) != pixels(run.adversarial("0"))).mean() > 0.1


def test_other_classes_make_it_an_attack_on_features(images):
    stranger = tiny_net(1, classes=7)
    table = [f"{n}.png,{top(stranger, images / f'{n}.png')}" for n in range(6)]
    (images / "labels.csv").write_text("\n".join(["filename,label", *table]))
    run = workbench.classifier(images, tiny_net(), victims=stranger, preset="strong", eps=64)
    assert "worked on features" in run.manifest.notes[0]
    assert (run.summary.transfer["All victims"].count, run.summary.asr.count, run.summary.max_linf) == (6, 6, 64)
    noise = workbench.classifier(images, tiny_net(), victims=stranger, steps=1, relative_step=1e-6, eps=64)
    features = tiny_net().eval()[:4]
    likeness = [
        torch.cosine_similarity(
            *(features(to_tensor(Image.open(f))[None]).flatten(1) for f in (r.clean("0"), r.adversarial("0")))
        )
        for r in (run, noise)
    ]
    assert 1 - likeness[0] > 3 * (1 - likeness[1])
    with pytest.raises(InputError, match="works on features and is untargeted"):
        workbench.classifier(images, tiny_net(), victims=stranger, target=1)


def test_strong_transfers_where_plain_steps_do_not():
    given = {"victims": "resnet50,vit-small", "fit": "squash"}
    plain, strong = (
        workbench.classifier(paths.PHOTOS / "coffee.jpg", "resnet18", preset=name, **given)
        for name in ("bim", "strong")
    )
    assert [victim.family for victim in strong.summary.victims.values()] == ["CNN", "ViT"]
    assert strong.summary.transfer["All victims"].successes > plain.summary.transfer["All victims"].successes
    assert "wb-matrix" in (strong.folder / "report.html").read_text()


def test_a_matrix_pairs_map_and_is_not_taken_for_that_of_other_weights(images):
    nets, given = [tiny_net(seed) for seed in range(3)], {"preset": "mifgsm", "eps": 32, "paired": True}
    sweep = workbench.transfer(images, [nets[0], nets[:2]], nets[1:], **given)
    rows = {tuple(row.labels.values()): row for row in sweep.rows}
    without, with_it = (rows["Sequential", name, "All victims"] for name in ("without MAP", "with MAP"))
    assert with_it.gain.low < with_it.gain.points == pytest.approx(with_it.asr.rate - without.asr.rate)
    assert without.gain is None
    assert rows["Sequential+Sequential 2", "with MAP", "Sequential 2"].white_box
    assert workbench.transfer(images, [nets[0], nets[:2]], nets[1:], **given).folder == sweep.folder
    assert workbench.transfer(images, [tiny_net(5), nets[:2]], nets[1:], **given).folder != sweep.folder


def test_map_changes_a_vlm_attack(tiny, few_prompts):
    given = {"preset": "multi-p", "steps": 3, **few_prompts}
    plain, masked = (workbench.vlm(CAT, tiny("llava"), map=on, **given) for on in (False, True))
    assert (pixels(plain.adversarial("cat")) != pixels(masked.adversarial("cat"))).mean() > 0.05


@pytest.mark.parametrize(("shift", "words"), [(1, "one too high.*--first-class 1"), (-1, "one too low")])
def test_labels_that_are_off_by_one(tmp_path, classifier, shift, words):
    images, model = shutil.copytree(paths.PHOTOS, tmp_path / "photos"), classifier("resnet18")
    tops = {file.name: int(model.stock_logits([read_image(file)], "stock").argmax()) for file in images.glob("*.jpg")}
    (images / "labels.csv").write_text("filename,label\n" + "".join(f"{n},{t + shift}\n" for n, t in tops.items()))
    with pytest.raises(InputError, match=words):
        workbench.classifier(images, "resnet18")
    run = workbench.classifier(images, "resnet18", preset="fgsm", first_class=shift)
    assert run.summary.asr.count == len(tops)


def test_another_tools_images_are_judged_against_the_clean_ones(images, tmp_path):
    made = workbench.classifier(images, tiny_net(), eps=32)
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    for stem in "0123":
        shutil.copy(made.adversarial(stem), theirs / f"{stem}_adv.PNG")
    shutil.copy(images / "1.png", theirs)
    (images / "00.png").write_bytes((images / "0.png").read_bytes())
    (theirs / "00.png").write_text("cut off")
    run = workbench.evaluate(theirs, images, victims=tiny_net())
    assert run.summary.transfer["All victims"].successes == 4
    assert (run.summary.max_linf, len(run.manifest.unreadable)) == (32, 1)
    assert run.manifest.notes[-1] == "Left out: 2 clean pictures with no adversarial image."
    with pytest.raises(InputError, match="Give the clean pictures too"):
        workbench.evaluate(theirs, victims=tiny_net())


def test_transferattacks_two_commands(tmp_path, capsys, monkeypatch):
    (tmp_path / "data" / "n02124075").mkdir(parents=True)
    shutil.copy(CAT, tmp_path / "data" / "n02124075")
    assert len(catalogue.MAP_VICTIMS.split(",")) == 7
    assert set(catalogue.MAP_VICTIMS.split(",")) <= set(catalogue.CLASSIFIERS)
    monkeypatch.setattr("workbench.attacks.routes.MAP_VICTIMS", "resnet50")
    places = ["classifier", "--input_dir", str(tmp_path / "data"), "--output_dir", str(tmp_path / "out")]
    assert main([*places, "--attack", "dim", "--model=resnet18", "--batchsize", "2", "--epoch", "2"]) == 0
    assert workbench.open_run(tmp_path / "out").record("cat").verdict.label.index == 285
    before = {file: file.read_bytes() for file in (tmp_path / "out").rglob("*.*")}
    assert main([*places, "--eval"]) == 0
    assert "timm/resnet18.tv_in1k" in (printed := capsys.readouterr().out).split("The victims")[1]
    assert "resnet50  " in printed
    assert before == {file: file.read_bytes() for file in (tmp_path / "out").rglob("*.*")}


def test_pictures_are_not_kept(tmp_path):
    def most_alive(count):
        counts = []

        def note(event):
            if getattr(event, "fraction", None) and event.fraction > 0.8:
                counts.append(sum(type(thing) in (Image.Image, ClassifierVerdict) for thing in gc.get_objects()))

        images = picture_folder(tmp_path / str(count), count, (8, 8))
        gc.collect()
        workbench.classifier(images, tiny_net(), victims=tiny_net(1), preset="fgsm", batch_size=5, on_event=note)
        return max(counts)

    assert most_alive(50) < most_alive(10) + 10


def test_a_matrix_refuses_other_settings_and_shows_what_a_stopped_run_has(images, tmp_path):
    given = {"images": images, "surrogates": "one", "victims": "two", "out": tmp_path / "out", "batch_size": 2}
    nets, events = {"one": tiny_net(), "two": tiny_net(1)}, []
    stop = lambda: any(getattr(event, "images_done", 0) >= 2 for event in events)  # noqa: E731
    events.extend(events_of(resolve(TransferSettings, given), modules=nets, stop=stop))
    sweep = Sweep.open(tmp_path / "out")
    assert (sweep.record.missing, sweep.rows[0].images) == (1, 2)
    with pytest.raises(InputError, match="holds runs with other settings"):
        list(events_of(resolve(TransferSettings, given | {"eps": 8}), modules=nets))
    list(events_of(resolve(TransferSettings, given | {"batch_size": 3}), modules=nets))
    assert (Sweep.open(tmp_path / "out").rows[0].images, len(list((tmp_path / "out" / "runs").iterdir()))) == (6, 1)


def test_an_older_run_is_not_taken_for_one_with_a_newer_setting(images, tmp_path):
    run = workbench.classifier(images, tiny_net(), preset="fgsm", out=tmp_path / "out")
    del run.manifest.settings["map"]
    run.save()
    with pytest.raises(InputError, match="map was False"):
        workbench.classifier(images, tiny_net(), preset="fgsm", out=run.folder, map=True)
    assert workbench.classifier(images, tiny_net(), preset="fgsm", out=run.folder).manifest.status == "finished"


def test_the_victim_cannot_be_its_own_surrogate():
    with pytest.raises(InputError, match="is the victim itself"):
        workbench.query(CAT, "resnet18", surrogate="resnet18.tv_in1k")


class Threshold:
    """Tells whether the top left quarter is bright, and notes what it was asked."""

    def __init__(self):
        self.asked = []

    def __call__(self, picture):
        self.asked.append(picture)
        return "Bright" if pixels(picture)[:16, :16].mean() > 103 else "dark"


@pytest.mark.parametrize(("preset", "surrogate"), [("par", None), ("cisa", ""), ("cisa", tiny_net())])
def test_a_function_gets_counted_8_bit_queries_and_the_change_shrinks(tmp_path, preset, surrogate):
    Image.new("RGB", (32, 32), (100,) * 3).save(tmp_path / "grey.png")
    victim = Threshold()
    run = workbench.classifier(tmp_path / "grey.png", victim, preset=preset, surrogate=surrogate, queries=300)
    record = run.record("grey")
    assert len(victim.asked) - 2 == len({picture.tobytes() for picture in victim.asked}) == record.steps <= 300
    assert (record.verdict.trials[0].adversarial, record.verdict.trials[0].success) == ("bright", True)
    assert record.verdict.distortion.l2 == pytest.approx(record.curve[-1][1], rel=1e-4)
    assert run.summary.queries.median_l2 < record.curve[0][1] / 2


def test_a_label_only_attack_goes_on_with_what_is_left_of_its_budget(tmp_path):
    Image.new("RGB", (32, 32), (100,) * 3).save(tmp_path / "grey.png")
    Image.new("RGB", (9, 9), "white").save(tmp_path / "white.png")
    victim = Threshold()
    given = {"target": "bright", "guide": tmp_path / "white.png", "queries": 100, "out": tmp_path / "run"}

    def crash(event):
        if getattr(event, "step", 0) == 40:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        workbench.query(tmp_path / "grey.png", victim, on_event=crash, **given)
    gc.collect()
    sooner = workbench.open_run(tmp_path / "run").record("grey")
    later = workbench.query(tmp_path / "grey.png", victim, **given).record("grey")
    assert (sooner.steps, later.steps, later.curve[: len(sooner.curve)]) == (40, 100, sooner.curve)
    assert len(victim.asked) == 100 + 4  # The guide twice, and the judge's two.


def test_a_victim_that_never_yields_and_one_that_gives_no_label(images):
    run = workbench.query(images / "0.png", lambda _: 3, preset="par")
    assert (run.summary.asr.successes, run.summary.queries.median_l2, run.summary.max_linf) == (0, None, 0)
    with pytest.raises(InputError, match="must return one label"):
        workbench.query(images / "0.png", lambda _: torch.zeros(10), preset="par")
