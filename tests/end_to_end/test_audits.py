"""Audits, their checks, and the user's own models."""

import copy
import csv
import shutil

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from support import CAT, picture_folder, pixels, run_snippet, tiny_net
from torch import nn

import workbench
from workbench import InputError
from workbench.cli import main
from workbench.judge.checks import check_labels
from workbench.models.twin import to_tensor
from workbench.runs.audits.report import gate
from workbench.runs.reproduce import snippet

PLAIN = {"surrogates": "", "patch_area": 0}
COLOURS = ("red", "green", "blue")


def tinted(folder, names=COLOURS, count=6, side=8, lead=30):
    """Noise in which one channel is `lead` levels brighter, in a folder for each."""
    dice = np.random.default_rng(0)
    for channel, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            levels = dice.integers(90, 130, (side, side, 3)) + lead * (np.arange(3) == channel)
            Image.fromarray(levels.astype(np.uint8)).save(folder / name / f"{name}{number}.png")
    return folder


class Brightest(nn.Module):
    """Linear, so its true robust accuracy is known."""

    def __init__(self, before=None, after=None):
        super().__init__()
        self.before, self.after = before or (lambda x: x), after or (lambda x: x)

    def forward(self, x):
        return self.after(40 * self.before(x).mean((2, 3)))


@pytest.fixture
def colours(tmp_path):
    return tinted(tmp_path / "colours")


def failed(run):
    return {check.name for check in run.summary.audit.failed}


def test_a_linear_models_audit_gives_its_known_robust_accuracy_and_passes_every_check(colours):
    run = workbench.audit(colours, Brightest(), classes=COLOURS, eps="4, 13 15,32", surrogates="", patch_area=0.1)
    means = [np.sort(pixels(file).mean((0, 1))) for file in colours.glob("*/*.png")]
    exact = {f"{eps}/255": sum(top - second > 2 * eps for _, second, top in means) for eps in (4, 13, 15, 32)}
    audit = run.summary.audit
    assert {eps: rate.successes for eps, rate in audit.robust.items()} == exact
    assert 0 < exact["15/255"] < 18
    assert (audit.clean.rate, failed(run), len(audit.checks)) == (1, set(), 11)
    assert {(m.text, m.index, m.images) for m in audit.matches} == {(n, i, 6) for i, n in enumerate(COLOURS)}
    assert sum(count for *_, count in audit.flips) == sum(own.images for own in audit.by_class) == 18
    patched = pixels(run.arm("patch", "red0")) != pixels(run.clean("red0"))
    assert 0 < patched.any(2).sum() <= 9
    rows = list(csv.DictReader((run.folder / "results.csv").read_text().splitlines()))
    assert all(int(row["linf"]) <= int(row["eps"].removesuffix("/255")) for row in rows)


@pytest.mark.parametrize(
    ("model", "classes", "check"),
    [
        (Brightest(after=lambda y: y.softmax(1)), COLOURS, "Outputs are logits"),
        (Brightest(before=lambda x: (64 * x).round() / 64), COLOURS, "Gradients flow"),
        (Brightest(before=lambda x: x + 1e-3 * (20_000 * x).sin()), COLOURS, "Gradients are steady"),
        (Brightest(before=torch.Tensor.detach), COLOURS, "Attacks without gradients do no better"),
        (Brightest(before=lambda x: x + 0.05 * torch.randn_like(x)), COLOURS, "The model is deterministic"),
        (Brightest(), (*COLOURS[1:], COLOURS[0]), "Clean accuracy is sane"),
    ],
)
def test_the_checks_catch_a_broken_evaluation_and_fail_the_gate(colours, model, classes, check):
    torch.manual_seed(0)
    run = workbench.audit(colours, model, classes=classes, eps=24, fail_under=0, **PLAIN)
    assert check in failed(run)
    report = (run.folder / "report.html").read_text()
    assert "Gate failed" in report
    assert check in report.partition("Worst case at 24/255")[2].partition("</tr>")[0]


def test_labels_that_are_shifted_for_most_classes_fail_their_check():
    pairs = [(label, label - (label > 3)) for label in range(10)]
    assert not check_labels(pairs, "abcdefghij").passed


def test_a_gate_does_not_pass_on_a_part_of_the_pictures(colours):
    given = {"classes": COLOURS, "eps": 1, "fail_under": 90, **PLAIN}
    (colours / "red" / "red0.png").write_text("version https://git-lfs.github.com/spec/v1")
    assert gate(workbench.audit(colours, Brightest(), **given)) == (
        False,
        "Gate failed: 100% would pass, but 1 file could not be read.",
    )
    shutil.copy(CAT, colours)
    with pytest.raises(InputError, match="lies beside folders of pictures, such as 'blue'"):
        workbench.audit(colours, Brightest(), **given)


def test_a_failed_check_follows_the_audit_into_its_defences(colours):
    model = Brightest(before=torch.Tensor.round)
    run = workbench.audit(colours, model, classes=COLOURS, eps=2, **PLAIN)
    assert "in doubt" in workbench.defend(run.folder, model, defences="bits", adapt=False).digest().headline.text


def test_a_gate_in_a_sweep_sets_the_exit_status(tmp_path):
    settings = f"images: {CAT}, model: resnet18, eps: 8, surrogates: '', patch_area: 0, fail_under: 50%"
    (tmp_path / "gate.yaml").write_text(f"command: audit\nsettings: {{{settings}}}")
    assert main(["sweep", str(tmp_path / "gate.yaml"), "--out", str(tmp_path / "out")]) == 1
    audit = workbench.open_run(next((tmp_path / "out" / "runs").iterdir())).summary.audit
    assert (audit.surrogate, audit.failed) == (None, [])


@pytest.mark.parametrize("names", [("1", "2", "3"), ("Pepper,_bell", "Pepper,_hot", "я" * 120)])
def test_class_folders_name_the_classes_whatever_they_are_called(tmp_path, names):
    images = tinted(tmp_path / "in", names, count=1)
    assert workbench.audit(images, Brightest(), classes=images, eps=32, **PLAIN).summary.audit.clean.rate == 1


def test_a_single_logit_is_two_classes(tmp_path):
    images = tinted(tmp_path, COLOURS[:2])
    model = Brightest(after=lambda y: y[:, 1] - y[:, 0])
    run = workbench.audit(images, model, classes="red,green", eps="2,32", **PLAIN)
    assert [rate.rate for rate in (run.summary.audit.clean, *run.summary.audit.robust.values())] == [1, 1, 0]
    assert not failed(run)


def test_a_stopped_audit_counts_no_picture_that_it_had_not_finished(colours, tmp_path):
    given = {"classes": COLOURS, "eps": 32, "out": tmp_path / "run", "fail_under": "0%", **PLAIN}
    assert workbench.audit(colours, Brightest(), time_limit=1e-9, **given).summary is None
    assert "the audit did not finish" in (tmp_path / "run" / "report.html").read_text()
    assert workbench.audit(colours, Brightest(), **given).summary.audit.worst[1].count == 18


def test_a_fine_tuned_state_dict_is_audited_from_the_command_line(tmp_path, capsys):
    images = tinted(tmp_path / "data", ("cat", "dog"), 8, 32, lead=60)
    files = sorted(images.glob("*/*.png"))
    x = (torch.stack([to_tensor(Image.open(file)) for file in files]) - 0.5) / 0.25
    y = torch.tensor([file.parent.name == "dog" for file in files]).long()
    torch.manual_seed(0)
    net = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=2).eval()
    optimiser = torch.optim.Adam(net.fc.parameters(), 0.01)
    features = net.forward_head(net.forward_features(x), pre_logits=True).detach()
    for _ in range(50):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net.fc(features), y).backward()
        optimiser.step()
    torch.save({"epoch": 1, "state_dict": nn.DataParallel(net).state_dict()}, tmp_path / "best.pt")
    (tmp_path / "classes.txt").write_text("Cat\r\nDog\r\n\r\n")
    bare = ["audit", "--images", str(images), "--model", str(tmp_path / "best.pt"), "--eps", "1,64", "--steps", "5"]
    described = [*bare, "--arch", "resnet18", "--input-size", "32", "--crop", "1", "--mean", "0.5", "--std", "0.25"]
    named = [*described, "--classes", str(tmp_path / "classes.txt"), "--surrogates", "", "--out", str(tmp_path / "run")]

    assert (main(bare), main(described)) == (2, 2)
    said = capsys.readouterr().err
    assert "--arch" in said
    assert "--classes" in said
    assert (main([*named, "--fail-under", "50"]), main([*named, "--fail-under", "0"])) == (1, 0)
    assert "Gate failed: 0% is under 50%" in capsys.readouterr().out
    run = workbench.open_run(tmp_path / "run")
    assert (run.summary.audit.clean.rate, run.summary.audit.worst[1].rate) == (1, 0)
    fooled = (torch.stack([to_tensor(Image.open(run.adversarial(file.stem))) for file in files]) - 0.5) / 0.25
    assert (net(fooled).argmax(1) != y).all()
    stem, verdict = next(run.verdicts())
    assert run_snippet(snippet(run.manifest, verdict, f"adversarial/{stem}.png"), run.folder)[0].startswith("class 1")
    patch = workbench.patch(images, run.manifest.model.source, target="dog", size=8, steps=2, placements=1)
    assert patch.summary.by_model[0].target_name == "Dog"


def test_a_state_dict_may_be_torchvisions_and_have_one_logit(tmp_path):
    torch.manual_seed(0)
    net = torchvision.models.shufflenet_v2_x0_5(num_classes=1).eval()
    torch.save(net.state_dict(), tmp_path / "net.pth")
    given = {"input_size": 32, "fit": "squash", "mean": 0, "std": 1, "steps": 1}
    run = workbench.classifier(CAT, tmp_path / "net.pth", arch="shufflenet_v2_x0_5", classes="no, yes", **given)
    second = {guess.name: guess.probability for guess in run.record("cat").verdict.clean.top}["yes"]
    assert second == pytest.approx(net(to_tensor(Image.open(run.clean("cat")))[None]).sigmoid().item(), abs=1e-5)
    with pytest.raises(InputError, match="does not hold the weights of resnet18"):
        workbench.classifier(CAT, tmp_path / "net.pth", arch="resnet18")
    torch.save(copy.deepcopy(tiny_net()), tmp_path / "whole.pt")
    with pytest.raises(InputError, match="could run code"):
        workbench.classifier(CAT, tmp_path / "whole.pt", arch="resnet18")


def test_transfer_comes_from_a_surrogate_with_other_classes(tmp_path):
    run = workbench.audit(picture_folder(tmp_path / "in", 1), tiny_net(), eps=8, patch_area=0)
    assert (run.summary.audit.surrogate, run.summary.audit.clean) == ("timm/resnet18.tv_in1k", None)
    assert 0 < np.abs(pixels(run.arm("transfer", "0")) - pixels(run.clean("0"))).max() <= 8


def test_a_vlms_audit_has_each_task_at_each_budget(tiny):
    run = workbench.audit(CAT, tiny("llava"), eps="4,16", vlm_steps=1, max_side=32)
    audit = run.summary.audit
    assert list(audit.asr) == ["4/255", "16/255"]
    assert set(audit.asr["4/255"]) == {"all", *run.summary.asr_by_task}
    assert (len(audit.checks), failed(run)) == (4, set())
    assert workbench.open_run(run.folder / "budgets" / "4").summary.max_linf == 4
