"""The attacks as named endpoints, for `gradio_client`. They pass the same desk as the page."""

import asyncio
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import gradio as gr

from workbench.attacks.fields import fields_of
from workbench.attacks.presets import plain_keys
from workbench.attacks.settings import TASKS, Settings
from workbench.errors import InputError
from workbench.events import Finished, Status
from workbench.runs import history
from workbench.runs.camera.messages import Lens
from workbench.runs.camera.streams import Streams
from workbench.runs.folder import Run
from workbench.runs.jobs import Job
from workbench.runs.report import digest
from workbench.ui.desk import Desk
from workbench.ui.files import archive, gathered
from workbench.ui.picture import with_labels

_KINDS = ("vlm", "classifier", "transfer", "query", "concept", "patch", "evaluate", "video", "audit", "sweep")
_REPORT_SECONDS = 0.5
Answer = tuple[dict[str, Any], str | None]


class Endpoints:
    def __init__(self, desk: Desk, streams: Streams) -> None:
        self._desk, self._streams = desk, streams
        files, more = (gr.File(file_count="multiple", visible=False) for _ in range(2))
        settings, result, text = gr.JSON(visible=False), gr.JSON(visible=False), gr.Textbox(visible=False)
        outputs: list[Any] = [result, gr.File(visible=False)]
        for kind in _KINDS:
            names = ", ".join(field.name for field in fields_of(TASKS[kind]))
            about = f"{TASKS[kind].__doc__} `settings` takes {names}; one that is a file names it among `more_files`."
            _add(kind, self._attack(TASKS[kind]), [files, settings, more], outputs, about)
        _add("follow", self.follow, [text], outputs, "Watch one of your jobs again, to its result.")
        _add("stop", self.stop, [text], [result], "Stop one of your jobs. Its best result so far is judged.")
        _add("runs", self.runs, [], [result], "List your runs.")
        _add("download", self.download, [text], outputs, "Fetch one of your runs by its name.")
        _add("camera", self.camera, [text], [result], "Open a stream. Post JPEG frames to /workbench/frames/TOKEN.")

    def _attack(self, kind: type[Settings]) -> Callable[..., AsyncIterator[Answer]]:
        async def attack(
            files: list[str] | None = None, settings: dict[str, Any] | None = None, more_files: list[str] | None = None
        ) -> AsyncIterator[Answer]:
            try:
                job = await asyncio.to_thread(self._submit, kind, files or [], settings or {}, more_files or [])
            except InputError as error:
                raise _refusal(error) from None
            async for answer in self.follow(job.id):
                yield answer

        return attack

    def _submit(self, kind: type[Settings], files: list[str], settings: object, more: list[str]) -> Job:
        if not isinstance(settings, dict):
            raise InputError("The settings must be a dictionary.")
        given, uploads = plain_keys(settings), {Path(file).name: Path(file) for file in more}
        if "out" in given:
            raise InputError("The result comes back as a zip, so there is no setting 'out' here.")
        for name, value in given.items():
            if isinstance(value, list):
                given[name] = ",".join(map(str, value))
            elif isinstance(value, str) and value in uploads:
                given[name] = uploads[value]
        if files:
            main = "videos" if kind.kind == "video" else "images"
            given[main] = Path(files[0]) if len(files) == 1 else gathered(files, main)
        return self._desk.submit(self._desk.read(kind, with_labels(given) if "labels" in kind.model_fields else given))

    async def follow(self, job: str) -> AsyncIterator[Answer]:
        if not (found := self._desk.get(job)):
            raise _refusal("You have no such job.")
        for _ in found.watch():
            latest = found.latest
            message = latest.message if isinstance(latest, Status) else f"Step {latest.step} of {latest.steps}"
            yield {"job": job, "state": found.state, "message": message, "fraction": latest.fraction}, None
            await asyncio.sleep(_REPORT_SECONDS)
        if found.error:
            raise _refusal(found.error)
        if isinstance(found.result, Finished):
            result, file = await asyncio.to_thread(_result, found.result.folder)
            yield {"job": job, "state": "over"} | result, file
        else:
            yield {"job": job, "state": "over", "message": found.notice or "Stopped before the attack began."}, None

    def stop(self, job: str) -> dict[str, Any]:
        if not self._desk.stop(job):
            raise _refusal("You have no such job.")
        return {"job": job}

    def runs(self) -> list[dict[str, str]]:
        return [
            {"run": entry.folder.name, "kind": entry.kind, "status": entry.status, "result": entry.result}
            for entry in history.entries(self._desk.home)
        ]

    def download(self, run: str) -> Answer:
        if not (entry := next((e for e in history.entries(self._desk.home) if e.folder.name == run), None)):
            raise _refusal("You have no such run.")
        return _result(entry.folder)

    def camera(self, model: str) -> dict[str, Any]:
        try:
            return self._desk.open_stream(self._streams, Lens(model, None, None))
        except InputError as error:
            raise _refusal(error) from None


def _add(name: str, handler: Callable[..., Any], inputs: list[Any], outputs: list[Any], about: str) -> None:
    gr.Button(visible=False).click(handler, inputs, outputs, api_name=name, api_description=about)


def _refusal(why: object) -> gr.Error:
    return gr.Error(str(why), print_exception=False)


def _result(folder: Path) -> Answer:
    opened, file = history.open_any(folder), archive(folder)
    if isinstance(opened, Run):
        words, summary = digest(opened), opened.summary and opened.summary.model_dump(mode="json")
    else:
        words, summary = opened.digest(), opened.record.model_dump(mode="json", include={"rows"})
    result = {"run": folder.name, "message": words.headline.text, "notes": words.notes, "summary": summary}
    return result, str(file) if file else None
