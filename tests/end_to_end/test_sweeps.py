import csv

import pytest
import yaml
from support import CAT, picture_folder

import workbench
from workbench.attacks.presets import resolve
from workbench.attacks.settings import SweepSettings
from workbench.cli import main
from workbench.events import Notice, Status
from workbench.runs.sweeps.plan import plan_of, study_names
from workbench.runs.sweeps.results import Sweep
from workbench.runs.tasks import events_of


@pytest.fixture
def study(tmp_path, tiny, few_prompts, monkeypatch):
    def write(**parts):
        small = {"model": tiny("llava"), "images": "pictures", "steps": 3, "answer_tokens": 3, "untargeted": True}
        settings = {name: str(value) for name, value in (small | few_prompts | parts.pop("settings", {})).items()}
        (tmp_path / "study.yaml").write_text(yaml.safe_dump({"settings": settings, **parts}, sort_keys=False))
        return tmp_path / "study.yaml"

    picture_folder(tmp_path / "pictures", 2, (40, 40))
    monkeypatch.setenv("WORKBENCH_RUNS", str(tmp_path / "runs"))
    return write


def started(events):
    return {event.message.split(":")[0].partition("(")[2] for event in events if isinstance(event, Status)} - {""}


def test_a_sweep_gives_what_single_runs_give_beside_the_published_figures(study, tiny, few_prompts, tmp_path):
    published = {"paper": [{"preset": "cropa", "eps": 1, "asr": "84.3%"}]}
    file, events = study(grid={"preset": ["multi-p", "cropa"], "eps": [1, 32], "seed": [0, 1]}, published=published), []
    sweep = workbench.sweep(file, on_event=events.append)
    first = next(n for n, event in enumerate(events) if isinstance(event, Notice))
    assert events[first].message.startswith("8 runs will take about")
    assert not started(events[:first])
    assert [(*row.labels.values(), row.published["paper"], row.asr.count) for row in sweep.rows] == [
        ("multi-p", "1", "", 8),
        ("multi-p", "32", "", 8),
        ("cropa", "1", "84.3%", 8),
        ("cropa", "32", "", 8),
    ]
    given = {"preset": "cropa", "eps": 1, "steps": 3, "answer_tokens": 3, "untargeted": True, **few_prompts}
    alone = [workbench.vlm(tmp_path / "pictures", tiny("llava"), seed=seed, **given) for seed in (0, 1)]
    assert sweep.rows[2].asr.successes == sum(run.summary.asr.successes for run in alone)
    assert (
        workbench.open_run(sweep.folder / "runs" / sweep.rows[2].runs[1]).record("0").verdict
        == alone[1].record("0").verdict
    )
    assert [row["task"] for row in csv.DictReader((sweep.folder / "results.csv").open())] == ["all", "custom"] * 4
    assert "data:image/svg+xml" in (sweep.folder / "report.html").read_text()


def test_a_stopped_sweep_does_only_what_is_missing_until_its_pictures_change(study, tmp_path):
    file, events = study(grid={"eps": [1, 2, 3]}), []
    events.extend(events_of(resolve(SweepSettings, {"study": file}), stop=lambda: len(started(events)) == 2))
    assert (len(Sweep.open(events[-1].folder).rows), Sweep.open(events[-1].folder).record.missing) == (1, 2)
    for expected in ({"2)", "3)"}, set()):
        events.clear()
        assert len(workbench.sweep(file, on_event=events.append).rows) == 3
        assert started(events) == expected
    picture_folder(tmp_path / "pictures", 2, (41, 41))
    workbench.sweep(file, on_event=events.append)
    assert len(started(events)) == 3


def test_one_failed_cell_does_not_end_the_sweep(study, tiny):
    file = study(grid={"method": {"deep": {"value_layers": "9"}, "$<b>": {}}, "model": [str(tiny("llava")), "no such"]})
    sweep = workbench.sweep(file)
    assert ([row.labels["method"] for row in sweep.rows], len(sweep.record.failures)) == (["$<b>"], 3)
    assert "$<b>" not in (sweep.folder / "report.html").read_text()


def test_victims_and_shots_judge_the_same_images_again(study, tiny):
    sweep = workbench.sweep(study(victims=[str(tiny("blip2-t5"))], test_shots=[0, 2]))
    runs = [workbench.open_run(sweep.folder / "runs" / row.runs[0]) for row in sweep.rows]
    assert [
        (run.manifest.kind, run.manifest.model.family, "noon" in run.record("0").verdict.asking.template)
        for run in runs
    ] == [
        ("vlm", "llava", False),
        ("rejudge", "llava", True),
        ("rejudge", "blip-2", False),
        ("rejudge", "blip-2", True),
    ]
    assert len({run.adversarial("0").read_bytes() for run in runs}) == 1


def test_transfer_prints_a_table_of_source_by_victim(tiny, few_prompts, tmp_path, capsys):
    models = [str(tiny(family)) for family in ("llava", "qwen")]
    given = {"untargeted": True, "steps": 2, "answer_tokens": 3, "max_side": 60, **few_prompts}
    runs = [workbench.vlm(CAT, model, **given) for model in models]
    folders = ",".join(str(run.folder) for run in runs)
    assert main(["transfer", folders, "--victims", ",".join(models), "--out", str(tmp_path / "table")]) == 0
    header, rows = Sweep.open(tmp_path / "table").digest().tables[1]
    assert list(header) == ["Source", *models]
    assert [rows[n][n + 1].split()[0] for n in range(2)] == [f"{run.summary.asr.rate:.0%}" for run in runs]
    assert "Source" in capsys.readouterr().out


def test_the_papers_flags(tiny, few_prompts, tmp_path):
    (tmp_path / "targets.txt").write_text("unknown\r\n\r\ntoo late\r\n")
    flags = [f"--{name.replace('_', '-')}={path}" for name, path in few_prompts.items()]
    flags += [f"--images={CAT}", "--max-side=60", "--steps=2", f"--out={tmp_path / 'out'}"]
    theirs = [
        "--algorithm=duap",
        "--model_name",
        str(tiny("idefics")),
        "--device",
        "-1",
        "--prompt_num",
        "1",
        "--shot",
        "1",
    ]
    assert main(["vlm", *flags, *theirs, "--prompt_file", str(tmp_path / "targets.txt")]) == 0
    sweep = Sweep.open(tmp_path / "out")
    assert [row.labels["target"] for row in sweep.rows] == ["unknown", "too late", "all"]
    settings = workbench.open_run(sweep.folder / "runs" / sweep.rows[1].runs[0]).manifest.settings
    assert [settings[name] for name in ("target", "value_weight", "prompt_count", "shots")] == ["too late", 0.5, 1, 1]


@pytest.mark.parametrize("name", study_names())
def test_each_study_is_valid_also_when_shortened_and_its_published_rows_name_real_cells(name):
    for flags in ({}, {"steps": 20, "model": "smolvlm-single"}):
        plan = plan_of(resolve(SweepSettings, {"study": name, **flags}))
        labels = [
            cell.labels | pooled
            for cell in plan.cells
            for pooled in ({}, {"target": "all"}, {"victim": "CNNs"}, {"victim": "ViTs"})
        ]
        for row in (row for rows in plan.study.published.values() for row in rows):
            assert any(all(own.get(key) == value for key, value in row.items() if key != "asr") for own in labels)
    assert {cell.settings.steps for cell in plan.cells if not cell.source} == {20}


@pytest.mark.parametrize(
    ("parts", "sentence"),
    [
        ({"grid": {"esp": [1]}}, "In the cell 1: There is no setting 'esp'"),
        ({"gird": {}}, "see 'gird'"),
        ({"grid": {"eps": 4}}, "see 'eps' in 'grid'"),
        ({"grid": {"eps": list(range(1, 200)), "seed": list(range(100))}}, "has 19,900 cells"),
    ],
)
def test_a_bad_file_is_refused_before_anything_runs(study, parts, sentence):
    with pytest.raises(workbench.InputError, match=sentence):
        workbench.sweep(study(**parts))


def test_a_time_limit_is_shared_so_that_every_row_has_every_picture(study):
    file, events = study(settings={"steps": 100_000, "early_stop": False}), []
    (row,) = workbench.sweep(file, time_limit=0.4).rows
    assert (row.images, 0.4 <= row.seconds < 3) == (2, True)
    workbench.sweep(file, time_limit=0.4, on_event=events.append)
    assert events[0] == Notice("Every run of this sweep is done already.")


def test_a_sweep_goes_on_after_its_pictures_have_moved(study, tmp_path):
    file, events = study(grid={"eps": [1, 2]}), []
    events.extend(
        events_of(
            resolve(SweepSettings, {"study": file}), stop=lambda: any("(2)" in getattr(e, "stage", "") for e in events)
        )
    )
    moved, events = (tmp_path / "pictures").rename(tmp_path / "moved"), []
    assert len(workbench.sweep(file, images=moved, on_event=events.append).rows) == 2
    assert started(events) == {"2)"}
