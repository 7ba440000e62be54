"""The Space and the wheel, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
import yaml
from gradio_client import Client
from gradio_client.exceptions import AppError
from stand_ins import Hub, Scheduler, stand_in
from support import CAT, picture_folder, run_snippet, tiny_net

import workbench
from benchmarks.serving import serving
from workbench.cli import main
from workbench.patches import patch_bytes, read_patch

ROOT = Path(__file__).parents[2]
# The real library forks. Only its touches of the card are left out, so the fork finds none and takes the CPU.
WITHOUT_A_CARD = """
import runpy, sys, spaces
spaces.zero.torch.init = spaces.zero.torch.move = lambda *_, **__: None
sys.argv = ["app.py", *sys.argv[1:]]
runpy.run_path("app.py", run_name="__main__")
"""


def visit(server, folder):
    return Client(server.address, verbose=False, analytics_enabled=False, download_files=folder)


@pytest.fixture(scope="module")
def patch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-place")
    given = {"target": 1, "size": 4, "input_size": 16, "steps": 1, "placements": 1, "out": folder / "mine"}
    folder = workbench.patch(picture_folder(folder / "in"), tiny_net(), **given).folder
    (folder / "patch.png").write_bytes(patch_bytes(read_patch(folder).image, str(folder.parent / "net"), "1"))
    return folder


def test_the_space_suits_its_hardware_and_its_gallery_tells_no_path(patch, tmp_path):
    for hardware in ("cpu", "l4x1", "zerogpu"):
        flags = ["--hardware", hardware, "--include", str(patch), "--dry-run", str(tmp_path / hardware)]
        assert main(["deploy", "someone/workbench", *flags]) == 0
    cpu, card, zero = ((tmp_path / name / "requirements.txt").read_text() for name in ("cpu", "l4x1", "zerogpu"))
    assert ["whl/cpu" in text for text in (cpu, card, zero)] == [True, False, False]
    assert ["torch==2.11" in text for text in (cpu, card, zero)] == [False, False, True]
    assert "pytest" not in zero
    space = tmp_path / "zerogpu"
    front = yaml.safe_load((space / "README.md").read_text().split("---")[1])
    assert (front["sdk"], front["python_version"]) == ("gradio", "3.12")
    assert "HuggingFaceTB/SmolVLM-256M-Instruct" in front["preload_from_hub"]
    assert read_patch(space / "assets" / "patches" / "mine.png").image == read_patch(patch).image
    assert workbench.open_run(space / "gallery" / "mine").summary == workbench.open_run(patch).summary
    assert not any(b"private-place" in file.read_bytes() for file in space.rglob("*") if file.is_file())
    assert main(["deploy", "someone/workbench", "--dry-run", str(space)]) == 2


def test_an_upload_makes_the_space_then_updates_it_and_overwrites_no_other(patch):
    def deploy(*flags):
        own = {"HF_ENDPOINT": address, "HF_TOKEN": "hf_test", "HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0"}
        command = [sys.executable, "-m", "workbench", "deploy", "someone/workbench", *flags]
        return subprocess.run(command, env=os.environ | own, capture_output=True, text=True)

    with stand_in(hub := Hub()) as address:
        first = deploy("--include", patch)
        assert first.returncode == 0, first.stderr
        assert (hub.created["sdk"], hub.created["hardware"]) == ("gradio", "zero-a10g")
        assert {"app.py", "README.md", "workbench/cli.py", "gallery/mine/patch.png"} <= hub.files
        assert deploy().returncode == 0
        assert not any(name.startswith("gallery") for name in hub.files)
        hub.files = {"app.py"}
        assert "holds something else" in deploy().stderr


def test_on_zero_gpu_a_job_streams_stops_and_keeps_its_best_when_time_runs_out(tmp_path):
    (tmp_path / "limits.yaml").write_text("seconds: 10")
    space = tmp_path / "space"
    assert (
        main(["deploy", "someone/workbench", "--limits", str(tmp_path / "limits.yaml"), "--dry-run", str(space)]) == 0
    )
    (tmp_path / "cgroup").write_text("1:devices:/test\n")
    with stand_in(scheduler := Scheduler()) as address:
        env = {
            "SPACE_ID": "someone/workbench",
            "SPACES_ZERO_GPU": "true",
            "SPACES_ZERO_DEVICE_API_URL": address,
            "ZEROGPU_PROC_SELF_CGROUP_PATH": str(tmp_path / "cgroup"),
            "ZEROGPU_OFFLOAD_DIR": str(tmp_path / "offload"),
        }
        with serving(program=["-c", WITHOUT_A_CARD], env=env, cwd=space) as server:
            client = visit(server, tmp_path)
            endless = {"model": "resnet18", "preset": "bim", "steps": 5000, "batch_size": 1}
            with pytest.raises(AppError, match="no class 'toasted'"):
                client.predict(settings=endless | {"target": "toasted"}, api_name="/classifier")
            job = client.submit(settings=endless, api_name="/classifier")
            while not (job.outputs() and "Step" in job.outputs()[-1][0]["message"]):
                assert not job.done(), job.result()
                time.sleep(0.05)
            client.predict(job.outputs()[0][0]["job"], api_name="/stop")
            results = job.result(), client.predict(settings=endless, api_name="/classifier")
            assert server.process.pid not in scheduler.forks
    stopped, timed_out = (json.loads(zipfile.ZipFile(file).read("records/cat.json")) for _, file in results)
    assert stopped["steps"] < timed_out["steps"] < 5000
    assert timed_out["verdict"]["trials"][0]["success"]
    assert (scheduler.seconds, bool(scheduler.forks)) == ([10] * 3, True)


def test_the_wheel_serves_the_page_and_attacks_offline_with_its_own_assets(tmp_path, classifier):
    classifier("resnet18")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", ROOT], check=True)
    env = {
        "PYTHONPATH": str(tmp_path / "site"),
        "HF_HUB_OFFLINE": "1",
        "WORKBENCH_RUNS": "",
        "WORKBENCH_DATA": str(tmp_path / "data"),
    }
    with serving(program=["-m", "workbench"], env=env, cwd=tmp_path) as server:
        result, _ = visit(server, tmp_path).predict(settings={"model": "resnet18"}, api_name="/classifier")
        manual = (
            (ROOT / "docs" / "hosting.md").read_text(encoding="utf-8").partition("```python")[2].partition("```")[0]
        )
        shutil.copy(CAT, tmp_path / "photo.jpg")
        manual = manual.replace("http://127.0.0.1:7860", server.address)
        assert run_snippet(manual, tmp_path)[-1].startswith("Fooled: ")
    run = workbench.open_run(tmp_path / "data" / "runs" / result["run"])
    assert (run.summary.asr.rate, run.manifest.settings["images"]) == (
        1,
        str(tmp_path / "site/workbench/assets/photos"),
    )
