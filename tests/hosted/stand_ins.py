"""Hugging Face's two services, as far as a Space needs them, on 127.0.0.1."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def stand_in(answer):
    """Serve `answer(method, path, query, body)`, which gives JSON, or None for what is not there."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            result = answer(self.command, url.path, dict(parse_qsl(url.query)), body)
            self.send_response(404 if result is None else 200)
            self.send_header("Content-Type", "application/json")
            if result is None:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            self.wfile.write(json.dumps({"error": "Not found"} if result is None else result).encode())

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Hub:
    def __init__(self):
        self.created, self.files = None, set()

    def __call__(self, method, path, query, body):
        if path == "/api/repos/create":
            self.created = json.loads(body)
            return {"url": "http://127.0.0.1/spaces/someone/workbench"}
        if path == "/api/validate-yaml":
            return {"errors": [], "warnings": []}
        if not self.created:
            return None
        if "/preupload/" in path:
            files = json.loads(body)["files"]
            return {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
        if "/commit/" in path:
            for line in map(json.loads, body.splitlines()[1:]):
                (self.files.add if line["key"] == "file" else self.files.remove)(line["value"]["path"])
            return {"commitUrl": "http://127.0.0.1/spaces/someone/workbench/commit/0", "commitOid": "0" * 40}
        if "/tree/" in path:
            return [{"type": "file", "path": name, "size": 1, "oid": "0" * 40} for name in self.files]
        return {"id": "someone/workbench"}


class Scheduler:
    """ZeroGPU's. It notes the seconds that each job asked for, and the process that got the card."""

    def __init__(self):
        self.seconds, self.forks = [], []

    def __call__(self, method, path, query, body):
        if path == "/schedule":
            self.seconds.append(int(query["durationSeconds"]))
            return {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "none", "allowToken": "token"}
        if path == "/allow":
            self.forks.append(int(query["pid"]))
        return {}
