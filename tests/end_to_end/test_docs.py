"""The manual's commands, snippets and links. Models are swapped for tiny ones, and long jobs are cut short."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file
from support import noise_image, picture_folder, tiny_net

import workbench
from workbench import paths, textures
from workbench.attacks.settings import Settings
from workbench.cli import main
from workbench.hosting import space
from workbench.hosting.limits import Limits
from workbench.models import catalogue, loading
from workbench.models.checkpoints import Checkpoint
from workbench.runs import tasks
from workbench.runs.sweeps import clock, running
from workbench.videos import write_video

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MOST = {
    **dict.fromkeys(("steps", "target_steps", "patch_steps", "squares", "placements", "answer_tokens"), 2),
    **{"queries": 10, "max_side": 320, "targets": 1, "start_steps": 1, "sweep_trials": 0, "prompts_per_step": 2},
}


def blocks(page):
    return re.findall(r"^```(sh|python|yaml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Every file that the manual names."""
    folder = tmp_path_factory.mktemp("desk")
    for name in ("photos", "dataset", "train", "new", "my-photos", "clean", "their-images"):
        picture_folder(folder / name, 2, (64, 64))
    for name in ("photo.jpg", "zebra.jpg", "test/1.png", "pets/cat/1.png", "pets/dog/2.png"):
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        noise_image(64, 64, len(name)).save(folder / name)
    for name, pattern in (("bubbly", "dotted"), ("woven", "chequered"), ("negatives", None)):
        (place := folder / (f"dtd/{name}" if pattern else name)).mkdir(parents=True)
        for n in range(40):
            picture = textures.texture(pattern, n) if pattern else noise_image(8, 8, n, 120, 124)
            picture.resize((96, 96)).save(place / f"{n}.png")
    shutil.copytree(paths.PHOTOS, folder / "assets" / "photos", ignore=shutil.ignore_patterns("[!c]*"))
    with write_video(folder / "holding-it.mp4", Fraction(10)) as encoder:
        encoder.add(noise_image(64, 64), Fraction(0))
    torch.save(timm.create_model("resnet18", num_classes=2).state_dict(), folder / "best.pt")
    texts = {"classes.txt": "cat\ndog", "questions.txt": "Why so?", "cert.pem": "", "key.pem": ""}
    texts |= {"dataset/labels.csv": "filename,label\n0.png,1\n1.png,2"}
    for name, text in (texts | {"vqa.json": '{"questions": [{"image_id": 0, "question": "Who?"}]}'}).items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory, tiny):
    @cache
    def folder_of(name):
        if name in catalogue.VLMS:
            return tiny("llava")
        torch.manual_seed(0)
        arguments = {"channels": (8, 8, 8, 8), "stem_width": 8}
        save_file(
            timm.create_model("resnet10t", **arguments).state_dict(),
            (folder := tmp_path_factory.mktemp(name)) / "model.safetensors",
        )
        data = {"input_size": [3, 192, 192], "crop_pct": 1, "interpolation": "bilinear"}
        config = {"architecture": "resnet10t", "num_classes": 1000, "model_args": arguments, "pretrained_cfg": data}
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def locate(name, *_):
        folder = paths.place(name) or folder_of(name)
        yield from ()
        return Checkpoint(str(folder), folder)

    return locate


@pytest.fixture
def small(desk, stand_in, tmp_path, monkeypatch):
    """Nothing is served, uploaded or sent to a cluster; those commands run up to there."""

    def shortened(run):
        def short_run(settings: Settings, **how):
            cut = {
                name: min(most, getattr(settings, name) or most)
                for name, most in MOST.items()
                if name in dict(settings)
            }
            return run(settings.model_copy(update=cut), **how)

        return short_run

    plan_of = tasks.plan_of
    for module in (tasks, running, clock):
        monkeypatch.setattr(module, "run_events", shortened(module.run_events))
    monkeypatch.setattr(tasks, "plan_of", lambda asked: replace(plan := plan_of(asked), cells=plan.cells[:2]))
    monkeypatch.setattr(loading, "locate", stand_in)
    monkeypatch.setattr(running, "check_fits", lambda *_: None)
    monkeypatch.setattr(running, "Cluster", lambda _: None)
    monkeypatch.setattr(space, "_upload", lambda *_: "")
    monkeypatch.setattr("workbench.ui.server.serve", lambda serving: Limits.read(serving.limits))
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.stem not in ("architecture", "benchmarks", "inputs")],
    ids=lambda page: page.name,
)
def test_the_commands_and_snippets_run(page, capsys):
    names = {
        "workbench": workbench,
        "my_module": tiny_net(),
        "my_service": lambda p: {"label": p.getpixel((0, 0))[0] % 2},
    }
    ran = 0
    for language, code in blocks(page):
        if language == "yaml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        elif language == "python" and "gradio_client" not in code:  # The wheel's test runs that one.
            exec(code, names)
        for line in re.findall(r"^(?:\.venv/bin/)?workbench (.*)", code * (language == "sh"), re.MULTILINE):
            status, ran = main(shlex.split(line, comments=True)), ran + 1
            printed = capsys.readouterr()
            assert (status, "Failed (" in printed.out) == ("--fail-under" in line, False), (line, printed)
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], file
