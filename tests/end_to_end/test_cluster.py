"""Sweeps side by side, on real processes."""

import json
import shutil
import time

import psutil
import pytest
import torch
import torchvision
from distributed import Client, LocalCluster
from support import picture_folder

import workbench
from workbench import InputError
from workbench.runs.sweeps import running

SWEEP = """
command: classifier
settings: {images: in, model: net.pth, arch: shufflenet_v2_x0_5, input_size: 32, preset: bim, steps: 30}
grid: {eps: [1, 4, 16], target: [0, 1, 7]}
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    picture_folder(folder / "in")
    torch.manual_seed(0)
    net = torchvision.models.shufflenet_v2_x0_5(num_classes=2)
    for _ in range(20):
        net(torch.randn(8, 3, 32, 32))
    torch.save(net.state_dict(), folder / "net.pth")
    (folder / "grid.yaml").write_text(SWEEP)
    return folder / "grid.yaml"


@pytest.fixture(scope="module")
def in_process(study):
    return workbench.sweep(study, out=study.parent / "plain")


def table(sweep):
    return [row.model_dump(exclude={"seconds"}) for row in sweep.rows], set(sweep.record.failures)


def test_a_cluster_that_loses_a_worker_gives_the_in_process_table(study, in_process, tmp_path):
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50, "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        killed = []

        def kill_a_busy_worker(event):
            if not killed and list(tmp_path.glob("runs/*/run.json")):
                busy = next(address for address, tasks in client.processing().items() if tasks)
                killed.append(next(w.pid for w in cluster.workers.values() if w.worker_address == busy))
                psutil.Process(killed[0]).kill()

        sweep = workbench.sweep(study, scheduler=cluster.scheduler_address, out=tmp_path, on_event=kill_a_busy_worker)
        assert killed
        assert table(sweep) == table(in_process)
        assert len(sweep.record.failures) == 3  # The model has no class 7.
        assert len({row.asr.rate for row in sweep.rows}) > 1

        lost, kept = (tmp_path / "runs" / row.runs[0] for row in sweep.rows[:2])
        shutil.rmtree(lost)
        began = time.time()
        assert table(workbench.sweep(study, scheduler=cluster.scheduler_address, out=tmp_path)) == table(in_process)
        assert (kept / "run.json").stat().st_mtime < began
    stored = json.loads((lost / "run.json").read_text())
    assert (stored["settings"]["images"], stored["settings"]["out"]) == (str(study.parent / "in"), str(lost))
    assert "parcels" not in json.dumps(stored)


def test_a_worker_for_each_card_gives_the_in_process_table(study, in_process, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "cards", lambda: ["cpu", "cpu"])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    events = []
    assert table(workbench.sweep(study, out=tmp_path, on_event=events.append)) == table(in_process)
    assert "of 9 runs have ended" in events[-2].message


def test_an_address_that_is_no_schedulers_is_refused(study, tmp_path):
    with pytest.raises(InputError, match="No Dask scheduler"):
        workbench.sweep(study, scheduler="nonsense://127.0.0.1", out=tmp_path)


def test_a_sweep_takes_patches_and_audits(study, tmp_path):
    own = "images: in, model: net.pth, arch: shufflenet_v2_x0_5, input_size: 32, steps: 1"
    for command, more, grid in (
        ("patch", "target: 1, placements: 2", "size: [4, 8]"),
        ("audit", "squares: 0, targets: 0, patch_area: 0, surrogates: ''", "eps: [1, 8]"),
    ):
        (file := study.with_name(f"{command}.yaml")).write_text(
            f"command: {command}\nsettings: {{{own}, {more}}}\ngrid: {{{grid}}}"
        )
        sweep = workbench.sweep(file, out=tmp_path / command)
        runs = [workbench.open_run(sweep.folder / "runs" / row.runs[0]) for row in sweep.rows]
        assert [row.asr for row in sweep.rows] == [run.summary.asr for run in runs]
        assert len(runs) == 2
