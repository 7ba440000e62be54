"""Folders that release 0.1.0 wrote must open whole in every later one."""

import json
import shutil
from pathlib import Path

import pytest

import workbench
from workbench.runs.report import report_html

STORED = Path(__file__).parents[1] / "stored"


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    return all(holds(*pair) for pair in zip(new, old, strict=True)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("name", ["classifier-0.1.0", "vlm-0.1.0"])
def test_nothing_stored_is_lost(name):
    run = workbench.open_run(STORED / name)
    for model, file in ((run.manifest, "run.json"), (run.record("cat"), "records/cat.json")):
        assert holds(model.model_dump(mode="json"), json.loads((run.folder / file).read_bytes()))
    assert "With the stock model" in report_html(run)


def test_a_stored_run_can_be_judged_on_another_model(tiny, tmp_path):
    folder = shutil.copytree(STORED / "vlm-0.1.0", tmp_path / "run")
    stored, again = (
        run.record("cat").verdict.trials
        for run in (workbench.open_run(folder), workbench.rejudge(folder, tiny("llava")))
    )
    assert [trial.prompt for trial in again] == [trial.prompt for trial in stored]
