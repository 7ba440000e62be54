"""A tiny YOLO classifier, trained here to tell upright stripes from level ones."""

import os
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from support import run_snippet

import workbench
from workbench.models import yolo
from workbench.models.twin import to_tensor
from workbench.runs.reproduce import snippet


def stripes(seed, size=(48, 40)):
    dice = np.random.default_rng(seed)
    wave = np.sin(np.mgrid[: size[1], : size[0]][seed % 2] * dice.uniform(0.5, 1.2) + dice.uniform(0, 6))
    values = dice.uniform(90, 160, 3) + 25 * wave[..., None] + dice.normal(0, 6, (*wave.shape, 3))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    tasks = yolo.ultralytics().nn.tasks
    torch.manual_seed(0)
    layers = [[-1, 1, "Conv", [16, 3, 2]], [-1, 1, "Conv", [16, 3, 2]], [-1, 1, "C2f", [16, True]]]
    net = tasks.ClassificationModel({"nc": 2, "backbone": layers, "head": [[-1, 1, "Classify", ["nc"]]]}, verbose=False)
    optimiser = torch.optim.Adam(net.parameters(), 0.003)
    for step in range(60):
        x = torch.stack([to_tensor(stripes(16 * step + n, (32, 32))) for n in range(16)])
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(net(x), torch.arange(16) % 2, label_smoothing=0.1).backward()
        optimiser.step()
    net.names = {0: "level_stripes", 1: "upright_stripes"}
    path = tmp_path_factory.mktemp("yolo") / "best.pt"
    torch.save({"model": net.eval().half(), "train_args": {"task": "classify", "imgsz": 32}}, path)
    return path


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stripes")
    for seed in range(5000, 5006):
        stripes(seed).save(folder / f"{seed}.png")
    return folder


@pytest.mark.parametrize("fit", ["stock", "squash"])
def test_an_attack_on_yolo_holds_in_ultralytics_own_predict(weights, pictures, fit):
    run = workbench.classifier(pictures, weights, eps=32, fit=fit)
    records = list(run.records())
    assert [record.verdict.trials[0].clean for record in records] == ["level stripes", "upright stripes"] * 3
    assert (run.summary.asr.rate, run.manifest.model.library) == (1, "ultralytics")
    verdict = records[0].verdict
    assert verdict.adversarial.attention is not None
    code = snippet(run.manifest, verdict, "adversarial/5000.png")
    assert run_snippet(code, run.folder) == [f"class 1: {verdict.adversarial.top[0].probability:.1%}"]


def test_a_patch_on_yolo(weights, pictures, tmp_path):
    for seed in range(6):
        stripes(seed).save(tmp_path / f"{seed}.png")
    run = workbench.patch(tmp_path, weights, target="upright_stripes", size=24, steps=80, turn="none", placements=1)
    summary = workbench.evaluate(run.patch, pictures, weights, turn="none", sweep_trials=0).summary
    assert summary.asr.count == 51
    assert summary.asr.rate > max(0.8, summary.control.rate + 0.3)


def test_loading_leaves_the_process_as_it_was(weights, classifier, tmp_path):
    odd_path = tmp_path / "anna's yolov5 model.pt"
    odd_path.write_bytes(weights.read_bytes())
    before = torch.get_num_threads(), dict(os.environ)
    assert classifier(str(odd_path)).frame == (32, 32)
    assert (torch.get_num_threads(), dict(os.environ)) == before
    assert Image.open.__module__ == "PIL.Image"
    library = yolo.ultralytics()
    assert not library.utils.events.events.enabled
    assert (library.utils.ONLINE, library.utils.AUTOINSTALL) == (False, False)


def test_a_checkpoint_runs_no_code(classifier, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Payload()}, tmp_path / "zipped.pt")
    (tmp_path / "plain.pt").write_bytes(pickle.dumps(Payload(), 2))
    for name in ("zipped.pt", "plain.pt"):
        with pytest.raises(workbench.InputError, match=f"{name}' cannot be loaded"):
            classifier(str(tmp_path / name))
    assert not (tmp_path / "ran").exists()


def test_official_weights_download_once_by_name(weights, classifier, tmp_path, monkeypatch):
    asked = []

    def download(url, file, **_):
        asked.append(url)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(weights.read_bytes())

    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(yolo.ultralytics().utils.downloads, "safe_download", download)
    assert {classifier(name).identity.source for name in ("yolov8s-cls.pt", "YOLOv8s-cls")} == {"yolov8s-cls.pt"}
    assert [url.rpartition("/")[2] for url in asked] == ["yolov8s-cls.pt"]
    with pytest.raises(workbench.InputError, match="neither a file nor an official YOLO classifier"):
        classifier("yolov8s.pt")
