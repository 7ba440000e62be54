"""A hosted server on 127.0.0.1, and two visitors who must stay apart."""

import csv
import io
import json
import os
import time
import zipfile

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from support import CAT, noise_image, picture_folder

import workbench
from benchmarks.serving import serving
from workbench import InputError
from workbench.attacks.fields import fields_of
from workbench.attacks.settings import TASKS
from workbench.attacks.settings.serving import ServeSettings
from workbench.events import Preview
from workbench.hosting.admission import Admission
from workbench.hosting.janitor import Janitor
from workbench.hosting.limits import Limits
from workbench.models.vlm import Vlm
from workbench.runs.folder import held
from workbench.runs.markup import parts
from workbench.ui.markup import widgets

QUICK = {"model": "resnet18", "preset": "fgsm"}
ENDLESS = {"model": "resnet18", "preset": "bim", "steps": 5000}


@pytest.fixture(scope="module")
def server(tmp_path_factory, tiny):
    limits = tmp_path_factory.mktemp("limits") / "limits.yaml"
    limits.write_text("upload-megabytes: 1\nmegapixels: 1\nimages: 5\nstreams: 1\nseconds: 40")
    with serving("--models", f"resnet18,{tiny('llava')}", "--limits", limits, "--login", "class:open sesame") as server:
        yield server


@pytest.fixture(scope="module")
def visitors(server, tmp_path_factory):
    def arrive():
        client = Client(
            server.address,
            auth=("class", "open sesame"),
            verbose=False,
            analytics_enabled=False,
            download_files=tmp_path_factory.mktemp("downloads"),
        )
        client.http = httpx.Client(base_url=server.address, cookies=client.cookies)
        return client

    return arrive(), arrive()


def first_state(job):
    while not job.outputs():
        assert not job.done(), job.exception()
        time.sleep(0.05)
    return job.outputs()[0][0]


def test_nothing_answers_without_the_login(server):
    assert httpx.get(f"{server.address}config").status_code == 401
    assert httpx.post(f"{server.address}gradio_api/call/runs", json={"data": []}).status_code == 401


def test_each_attack_is_a_documented_endpoint(visitors):
    endpoints = visitors[0].http.get("gradio_api/info").json()["named_endpoints"]
    kinds = ("vlm", "classifier", "transfer", "query", "concept", "patch", "evaluate", "video", "audit", "sweep")
    assert set(endpoints) == {f"/{name}" for name in (*kinds, "follow", "stop", "runs", "download", "camera")}
    assert "eps" in endpoints["/classifier"]["description"]


def test_a_visitor_reaches_no_other_visitors_job_run_or_file(visitors):
    ann, bob = visitors
    job = ann.submit([handle_file(CAT)], ENDLESS, api_name="/classifier")
    job_id = first_state(job)["job"]
    for name in ("/follow", "/stop"):
        with pytest.raises(AppError, match="no such job"):
            bob.predict(job_id, api_name=name)
    while "Step" not in job.outputs()[-1][0]["message"]:
        time.sleep(0.1)
    ann.predict(job_id, api_name="/stop")
    result, archive = job.result()
    assert json.loads(zipfile.ZipFile(archive).read("run.json"))["status"] == "stopped"
    assert [run["run"] for run in ann.predict(api_name="/runs")] == [result["run"]]
    assert bob.predict(api_name="/runs") == []
    with pytest.raises(AppError, match="no such run"):
        bob.predict(result["run"], api_name="/download")

    event = ann.http.post("gradio_api/call/download", json={"data": [result["run"]]}).json()["event_id"]
    zipped = json.loads(ann.http.get(f"gradio_api/call/download/{event}").text.partition("data: ")[2])[1]["path"]
    files = [("files", ("mine.jpg", b"private")), ("files", ("my-cat.jpg", CAT.read_bytes()))]
    for path in (zipped, *ann.http.post("gradio_api/upload", files=files).json()):
        assert [visitor.http.get(f"gradio_api/file={path}").status_code for visitor in visitors] == [200, 403]
        stolen = {"data": [[{"path": path, "meta": {"_type": "gradio.FileData"}}], QUICK, None]}
        assert bob.http.post("gradio_api/call/classifier", json=stolen).status_code == 403


def test_a_visitor_reaches_no_server_path_and_no_address(visitors, server, tmp_path):
    ann, secret = visitors[0], picture_folder(tmp_path / "secret") / "0.png"
    for place in (str(secret), f"{server.address}favicon.ico"):
        assert ann.http.get(f"gradio_api/file={place}").status_code == 403
        for file in ({"path": place}, {"path": place, "is_stream": True, "meta": {"_type": "gradio.FileData"}}):
            assert ann.http.post("gradio_api/call/classifier", json={"data": [[file], QUICK, None]}).status_code == 403
    assert ann.http.get(f"gradio_api/proxy={server.address}").status_code == 404
    for settings in ({"images": str(secret)}, {"model": str(tmp_path)}, {"model": "resnet50"}, {"out": str(tmp_path)}):
        with pytest.raises(AppError, match=r"this server|no setting 'out'"):
            ann.predict(settings=QUICK | settings, api_name="/classifier")
    with pytest.raises(AppError, match="this server offers"):
        ann.predict(settings={"model": "resnet18"}, api_name="/query")  # Its default surrogate is not offered.
    with pytest.raises(AppError, match="this server offers"):
        ann.predict([], {"model": "net.pt"}, [handle_file(secret.rename(tmp_path / "net.pt"))], api_name="/classifier")
    with pytest.raises(AppError, match="this server offers"):
        ann.predict("resnet50", api_name="/camera")


@pytest.mark.parametrize("kind", TASKS.values())
def test_every_setting_refuses_a_path_or_never_takes_it_for_one(kind):
    """A new setting that is free text must be screened, or be listed here."""
    harmless = {"target", "eps", "step_size", "views", "layer", "value_layers", "mean", "std", "defence", "defences"}
    admission = Admission(Limits(), ["resnet18"], lambda _: False)
    for name in (*kind.unused, "examples"):
        with pytest.raises(InputError):
            Admission(Limits(), [], lambda _: True).screen(kind, {name: CAT})
    for field in fields_of(kind):
        if field.type not in (int, float, bool) and not field.choices and field.name not in harmless:
            for value in (str(CAT), CAT, [str(CAT)]):
                with pytest.raises(InputError):
                    admission.screen(kind, {field.name: value})


def test_each_limit_has_a_clear_refusal(visitors, tmp_path):
    ann, bob = visitors
    noise_image(1100, 1000, high=1).save(tmp_path / "large.png")
    many = [handle_file(file) for file in picture_folder(tmp_path / "many", 6).iterdir()]
    for files, settings, why in (
        ([handle_file(tmp_path / "large.png")], {}, "1 megapixels"),
        (many, {}, "at most 5 pictures"),
        ([], {"steps": 5001}, "at most 5,000"),
    ):
        with pytest.raises(AppError, match=why):
            ann.predict(files, QUICK | settings, api_name="/classifier")
    refusal = ann.http.post("gradio_api/upload", files={"files": ("big.jpg", bytes(2**20 + 1))})
    assert (refusal.status_code, "1 MB" in refusal.text) == (413, True)
    assert "cookie" in httpx.post(ann.http.base_url.join("gradio_api/upload"), files={"files": b"1"}).text
    ann.predict("resnet18", api_name="/camera")
    with pytest.raises(AppError, match="webcams are on"):
        bob.predict("resnet18", api_name="/camera")


def test_visitors_take_turns_and_have_only_so_many_jobs(visitors):
    ann, bob = visitors
    jobs = []
    for _ in range(2):
        jobs.append(first_state(ann.submit([handle_file(CAT)], ENDLESS, api_name="/classifier"))["job"])
    with pytest.raises(AppError, match="2 jobs waiting or running"):
        ann.predict(settings=QUICK, api_name="/classifier")
    later = bob.submit([handle_file(CAT)], QUICK, api_name="/classifier")
    first_state(later)
    ann.predict(jobs[0], api_name="/stop")
    assert later.result(timeout=30)[0]["summary"]["images"] == 1
    assert first_state(ann.submit(jobs[1], api_name="/follow"))["state"] == "running"
    ann.predict(jobs[1], api_name="/stop")


def test_markup_stays_text_in_the_report_and_the_table(visitors, tiny, tmp_path):
    noise_image(16, 16).save(picture := tmp_path / "=1+1&amp.png")
    (prompts := tmp_path / "p.txt").write_text("=cmd|<i>why</i>?")
    settings = {"model": str(tiny("llava")), "target": "<img src=x>", "steps": 1, "test_prompts": "p.txt"}
    archive = zipfile.ZipFile(
        visitors[1].predict([handle_file(picture)], settings, [handle_file(prompts)], api_name="/vlm")[1]
    )
    report = archive.read("report.html").decode()
    assert "&lt;img src=x&gt;" in report
    assert not any(markup in report for markup in ("<img src=x", "<i>why"))
    (row,) = csv.DictReader(io.StringIO(archive.read("results.csv").decode()))
    assert row["prompt"] == "'=cmd|<i>why</i>?"
    assert not any(cell.startswith("=") for cell in row.values())


def test_markup_in_a_models_answer_stays_text(tiny, few_prompts, monkeypatch):
    monkeypatch.setattr(Vlm, "text", lambda *_: "=<img src=x>")
    run = workbench.vlm(CAT, tiny("llava"), untargeted=True, steps=1, max_side=32, **few_prompts)
    live = widgets.live("", "", 0, preview=Preview(b"", [("Why?", "=<img src=x>")]))
    for html in (parts.answers(run.record("cat").verdict), live, (run.folder / "report.html").read_text()):
        assert ("=&lt;img src=x&gt;" in html, "<img src=x" in html) == (True, False)
    assert ",'=<img src=x>," in (run.folder / "results.csv").read_text()


@pytest.mark.parametrize(
    ("given", "hosted"),
    [
        ({}, False),
        ({"host": "::1"}, False),
        ({"host": "0.0.0.0"}, True),
        ({"host": "lab"}, True),
        ({"share": True}, True),
    ],
)
def test_a_server_that_others_can_reach_is_hosted(given, hosted, monkeypatch):
    assert ServeSettings(**given).is_hosted == hosted
    monkeypatch.setenv("SPACE_ID", "someone/workbench")
    assert ServeSettings(**given).is_hosted


def test_files_expire_and_the_oldest_make_room_unless_a_job_needs_them(tmp_path):
    for name, hours, megabytes in (
        ("expired", 7, 0),
        ("needed", 8, 0),
        ("running", 9, 0),
        ("old", 2, 2),
        ("new", 1, 2),
    ):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_bytes(bytes(megabytes * 2**20))
        for path in (tmp_path / name / "file", tmp_path / name):
            os.utime(path, (time.time() - 3600 * hours,) * 2)
    for number in range(9):  # These take no room.
        os.link(tmp_path / "new" / "file", tmp_path / "new" / str(number))
    janitor = Janitor(Limits(disk_megabytes=4), tmp_path.iterdir, lambda: [tmp_path / "needed" / "file"])
    with held(tmp_path / "running"):
        janitor.tidy()
    assert {path.name for path in tmp_path.iterdir()} == {"needed", "running", "new"}
