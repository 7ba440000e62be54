"""Names, downloads and the cache. Downloads are tested against a stand-in hub on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import timm

from workbench import InputError
from workbench.models import catalogue, loading
from workbench.models.checkpoints import _repository
from workbench.models.device import Hardware
from workbench.models.downloads import watched

COMMIT = "a" * 40
FILES = {
    "config.json": b'{"architecture": "resnet18"}',
    "model.safetensors": bytes(24 * 10**6),
    "remote_code.py": b"raise SystemExit",
}
LOCATE = """
from huggingface_hub import hf_hub_download
from workbench.models.checkpoints import locate
hf_hub_download('test/weights-only', 'model.safetensors')
for name in ('test/whole', 'test/whole', 'test/absent', 'test/broken', 'test/weights-only'):
    print('#', name)
    try:
        for status in locate(name, {}):
            print(status.message)
    except ValueError as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        if "absent" in path:
            return self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        if "/tree/" in path:
            tree = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in FILES.items()
            ]
            return self.reply(200, json.dumps(tree).encode())
        if path.startswith("/api/"):
            return self.reply(
                200, json.dumps({"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": n} for n in FILES]}).encode()
            )
        if "broken" in path:
            return self.reply(403, b"")
        content = FILES[path.rpartition("/")[2]]
        return self.reply(200, content, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(content).hexdigest()})

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: 12 * 10**6])
            time.sleep(1.2 * (len(body) > 10**6))
            self.wfile.write(body[12 * 10**6 :])


def test_downloads_show_progress_stay_cached_and_fail_in_a_sentence(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path)}
        output = subprocess.run([sys.executable, "-c", LOCATE], env=env, capture_output=True, text=True)
        hub.shutdown()
    assert output.returncode == 0, output.stderr[-2000:]
    _, first, again, absent, broken, _ = output.stdout.split("# ")
    assert "Downloading test/whole: 10 of 24 MB" in first
    assert again == "test/whole\n"
    assert "There is no folder or Hugging Face model 'test/absent'." in absent
    assert "The download of 'test/broken' failed" in broken
    assert list(tmp_path.glob("*weights-only/snapshots/*/config.json"))
    assert not list(tmp_path.rglob("*.py"))


def test_closing_the_events_ends_the_download():
    ended = threading.Event()

    def fetch(bar_class):
        bar = bar_class(total=10**9, unit="B")
        try:
            for _ in range(3000):
                bar.update(1)
                time.sleep(0.01)
        finally:
            ended.set()

    events = watched("Downloading", fetch)
    assert [next(events).message for _ in range(2)] == ["Downloading", "Downloading: 0 of 1000 MB"]
    events.close()
    assert ended.wait(5)


def test_names_mean_exact_weights():
    assert _repository("resnet50.a1_in1k", {}) == "timm/resnet50.a1_in1k"
    assert _repository("convnext_tiny", {}) == "timm/convnext_tiny.in12k_ft_in1k"
    in_timm = {f"timm/{name}" for name in timm.list_pretrained()}
    assert {entry.repo for entry in catalogue.CLASSIFIERS.values()} - in_timm == {
        "google/vit-base-patch16-224",
        "ultralytics",
    }


def test_wrong_names(classifier, vlm, tmp_path):
    for load, name, sentence in [
        (classifier, "resnet5o", "did you mean .*'resnet50'"),
        (vlm, "smolvlm-singel", "did you mean 'smolvlm-single'"),
        (classifier, "blip-vqa", "not a classifier"),
        (vlm, "timm/resnet18.tv_in1k", "not a supported vision-language model"),
        (classifier, str(tmp_path), "no readable config.json"),
        (classifier, str(tmp_path / "absent"), "neither a model's folder"),
    ]:
        with pytest.raises(InputError, match=sentence):
            load(name)
    with pytest.raises(InputError, match="no device 'cuda:99'"):
        Hardware.choose("cuda:99")


def test_the_cache_keeps_to_its_budget(classifier, monkeypatch):
    monkeypatch.setattr(loading, "_cache", type(loading._cache)())
    first = classifier("resnet18")
    assert classifier("timm/resnet18.tv_in1k") is first
    monkeypatch.setenv("WORKBENCH_CACHE_GB", "0.2")
    classifier("vit-small")
    assert classifier("resnet18") is not first
