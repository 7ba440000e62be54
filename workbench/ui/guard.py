"""What stands before every address of a hosted server: who is asking, and whether for something of their own."""

import hashlib
import json
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench import paths
from workbench.hosting.janitor import Janitor
from workbench.ui.files import OWN, cache

COOKIE = "workbench-visitor"
NEEDS_A_COOKIE = "A cookie keeps your files apart from others'. Allow it, or open the page in its own tab."
_API, _FRAMES = "/gradio_api/", "/workbench/frames/"
# Gradio has many more, which fetch addresses, run FFmpeg, or hand out a session's state.
_NEEDED = re.compile(
    r"(queue/(join|data)|upload|upload_progress|info|openapi\.json|cancel|reset|app_id|startup-events|login_check)/?"
    r"|(heartbeat|call|run)/.*|file=.*",
    re.DOTALL,
)
_MOST_JSON = 2**20


class Refusal(Exception):
    def __init__(self, status: int, sentence: str) -> None:
        self.response = PlainTextResponse(sentence, status)


class Ledger:
    """Who uploaded what. Gradio names an upload for its contents, so several visitors may have the same one."""

    def __init__(self, janitor: Janitor) -> None:
        self.janitor, self._uploads = janitor, defaultdict[str, dict[Path, int]](dict)
        self.of_the_page = set(cache().glob("*/*")) - set(cache().glob(f"{OWN}/*"))

    def owns(self, visitor: str, path: Path) -> bool:
        """A file, or a folder that was gathered for this visitor."""
        path = Path(os.path.normpath(path))
        if path in self._uploads.get(visitor, ()) or path in self.of_the_page:
            return True
        return path.parent.parent.is_relative_to(cache() / OWN / visitor) or path.is_relative_to(paths.ASSETS)

    def check_room(self, visitor: str, size: int) -> None:
        limits = self.janitor.limits
        own = self._uploads[visitor] = {path: n for path, n in self._uploads[visitor].items() if path.exists()}
        if size > limits.upload_megabytes * 2**20:
            raise Refusal(413, f"This server takes at most {limits.upload_megabytes} MB in one upload.")
        if size + sum(own.values()) > limits.visitor_megabytes * 2**20:
            raise Refusal(
                413, f"Your uploads would pass {limits.visitor_megabytes} MB; they expire in {limits.hours:g} h."
            )
        if size + self.janitor.used > limits.disk_megabytes * 2**20:
            raise Refusal(507, "The server's disk is full; try again in a minute.")

    def note(self, visitor: str, files: list[str], size: int) -> None:
        self._uploads[visitor] |= {Path(file): size // len(files) for file in files}
        self.janitor.used += size


class Guard:
    def __init__(self, app: ASGIApp, ledger: Ledger, embedded: bool) -> None:
        self._app, self._ledger = app, ledger
        # A Space is shown in a frame on another site, where only such a cookie is kept.
        self._cookie = "; SameSite=None; Secure; Partitioned" if embedded else "; SameSite=Lax"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        given = request.cookies.get(COOKIE, "")
        secret = given if re.fullmatch(r"[\w-]{32}", given) else secrets.token_urlsafe(24)
        visitor = request.state.visitor = hashlib.sha256(secret.encode()).hexdigest()[:24]
        request.state.keeps_cookies = secret == given
        route = scope["path"].partition(_API)[2]
        size, answer = request.headers.get("content-length", ""), bytearray()
        is_upload = route.rstrip("/") == "upload"

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start" and secret != given and scope["path"] in ("/", "/config"):
                cookie = f"{COOKIE}={secret}; Path=/; Max-Age=604800; HttpOnly{self._cookie}"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            if is_upload and message["type"] == "http.response.body":
                answer.extend(message.get("body", b""))
                if answer.startswith(b"[") and not message.get("more_body"):
                    self._ledger.note(visitor, json.loads(answer), int(size))
            await send(message)

        try:
            if route and not _NEEDED.fullmatch(route):
                raise Refusal(404, "This server does not offer that.")
            if route.startswith("file="):
                self._check_file(visitor, route.removeprefix("file="))
            elif is_upload:
                if secret != given:
                    raise Refusal(403, NEEDS_A_COOKIE)
                if not size.isdecimal():
                    raise Refusal(411, "An upload must state its length.")
                self._ledger.check_room(visitor, int(size))
            elif request.method == "POST" and not scope["path"].startswith(_FRAMES):
                receive = await self._checked_body(request, visitor)
        except Refusal as refusal:
            return await refusal.response(scope, receive, send)
        except ClientDisconnect:
            return None
        return await self._app(scope, receive, sending)

    def _check_file(self, visitor: str, path: object) -> None:
        if not isinstance(path, str) or not self._ledger.owns(visitor, Path(path)) or os.path.isdir(path):  # noqa: PTH112
            raise Refusal(403, "This server opens only your own uploads and results, and no addresses.")

    async def _checked_body(self, request: Request, visitor: str) -> Receive:
        """Read the body, and give a way to read it again."""
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MOST_JSON:
                raise Refusal(413, "That request is too large; send files as uploads.")
        if _API in request.scope["path"]:
            try:
                files = list(_files_in(json.loads(body)))
            except (ValueError, RecursionError):
                raise Refusal(400, "That request is not JSON.") from None
            for path in files:
                self._check_file(visitor, path)
        waiting = [{"type": "http.request", "body": bytes(body)}]

        async def again() -> Message:
            return waiting.pop() if waiting else await request.receive()

        return again


def _files_in(value: Any) -> Iterator[object]:
    """Gradio takes anything with a path for a file, and fetches one that is an address."""
    if isinstance(value, dict):
        if "path" in value or "url" in value:
            yield None if str(value.get("url")).startswith("data:") else value.get("path")
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from _files_in(part)
