"""The Runs tab: everything that has been run, to reopen, compare, go on with, or delete."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from markupsafe import Markup

from workbench.attacks.presets import checked, own_preset_file, preset_text
from workbench.attacks.settings import DefendSettings, RerunSettings, Settings
from workbench.defences import USUAL
from workbench.errors import InputError
from workbench.events import Finished
from workbench.runs import history, report
from workbench.runs.folder import Run, write_file
from workbench.runs.history import Entry
from workbench.runs.markup import parts
from workbench.runs.wording import counted
from workbench.ui.desk import Desk
from workbench.ui.files import scratch_file, served, zipped
from workbench.ui.live import follow
from workbench.ui.markup import widgets
from workbench.ui.outcome import downloads
from workbench.ui.panel import Updates

_A_PAGE, _MOST_COMPARED = 12, 4
_KINDS = {"vlm": "VLM", "evaluate": "Patch test", "evaluate-images": "Images", "query": "Label only"}
_WELCOME = (
    "Everything that you have run",
    "Tick a run to open it, or several to compare them side by side. "
    "From there you can repeat it, resume it, or see whether it survives JPEG and other defences.",
    (),
)


class RunsTab:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        with gr.Tab("Runs", id="runs", elem_id="runs-tab") as self.tab, gr.Row():
            with gr.Column(scale=3, min_width=320, elem_classes="wb-form"):
                self._search = gr.Textbox(label="Search", placeholder="Search", container=False, max_lines=1)
                self._list = gr.CheckboxGroup(
                    [], label="Runs", container=False, interactive=True, elem_classes="wb-runs"
                )
                with gr.Row(elem_classes="wb-pager"):
                    self._newer = gr.Button("Newer", size="sm", min_width=60)
                    self._count = gr.HTML()
                    self._older = gr.Button("Older", size="sm", min_width=60)
            with gr.Column(scale=7, min_width=320):
                self._notice = gr.HTML(visible=False)
                self._stop = gr.Button("Stop", visible=False)
                self._top = gr.HTML(widgets.welcome(*_WELCOME))
                with gr.Column(visible=False) as self._one:
                    self._files = downloads("Report (HTML)")
                    with gr.Column() as self._own:
                        self._lay_out_actions()
                self._body = gr.HTML()
                self._page = gr.State(0)

    def _lay_out_actions(self) -> None:
        with gr.Row():
            self._resume, self._repeat = (gr.Button(name, size="md", min_width=110) for name in ("Resume", "Repeat"))
            self._delete = gr.Button("Delete", size="md", min_width=110)
            self._really = gr.Button("Delete for good", variant="stop", size="md", min_width=110, visible=False)
        with gr.Accordion("Does it survive?", open=False) as self._survival:
            about = "The run is judged again behind each."
            self._defences = gr.Textbox(USUAL.replace(",", ", "), label="Defences", info=about, max_lines=1)
            self._adapt = gr.Checkbox(True, label="Also attack through each", info="Each takes as long as the run did.")
            self._defend = gr.Button("Try the defences", variant="primary", size="md")
        with gr.Accordion("Save as a preset", open=False) as self._saving, gr.Row(equal_height=True):
            self._name = gr.Textbox(label="Preset's name", placeholder="Its name", container=False, max_lines=1)
            self._save = gr.Button("Save", size="md", scale=0, min_width=90)
            self._preset = gr.DownloadButton("Preset (YAML)", size="md", scale=0, visible=False)

    def wire(self, page: gr.Blocks, job_id: gr.BrowserState) -> None:
        self._job_id = job_id
        listing = [self._list, self._count, self._newer, self._older, self._page]
        buttons = [self._resume, self._repeat, self._delete, self._really, self._survival, self._saving, self._preset]
        shown = [self._notice, self._top, self._one, self._own, self._body, *self._files, *buttons]
        place: list[Any] = [self._search, self._page, self._list]
        gr.on([self.tab.select, page.load], self._listing, place, listing)
        self._search.change(
            lambda text, _, ticked: self._listing(text, 0, ticked), place, listing, trigger_mode="always_last"
        )
        for button, turn in ((self._newer, -1), (self._older, 1)):
            button.click(partial(self._listing, turn=turn), place, listing)
        self._list.input(self._open, self._list, shown, trigger_mode="always_last")
        self._delete.click(
            lambda: (gr.Button(visible=False), gr.Button(visible=True)), None, [self._delete, self._really]
        )
        self._really.click(self._remove, place, [*listing, *shown])
        self._save.click(self._keep_preset, [self._list, self._name], [self._notice, self._preset])
        self._stop.click(lambda job: self._desk.stop(job) and None, job_id)
        tasks: dict[gr.Button, Callable[..., Settings]]
        tasks = {self._resume: _resuming, self._repeat: _repeating, self._defend: _defending}
        for button, task in tasks.items():
            inputs = [self._list, self._defences, self._adapt]
            button.click(partial(self._run, task), inputs, [job_id, self._stop, *listing, *shown])

    def _entries(self) -> dict[str, Entry]:
        """Only what is in here can be asked for."""
        gallery = history.entries(self._desk.gallery) if self._desk.gallery else []
        own = {entry.folder.name: entry for entry in history.entries(self._desk.home)}
        return own | {f"gallery/{entry.folder.name}": entry for entry in gallery}

    def _ticked(self, names: list[str], own: bool = False) -> list[Entry]:
        entries = self._entries()
        found = [entries[name] for name in names if name in entries and not (own and "/" in name)]
        if own and len(found) != 1:
            raise InputError("Tick one run of your own.")
        return found

    def _listing(self, text: str | None, page: int, ticked: list[str], turn: int = 0, tick: bool = False) -> Updates:
        """Unless asked to, it leaves the ticks alone: the user may change them before the answer arrives."""
        labels = {
            name: f"{_KINDS.get(entry.kind, entry.kind.capitalize())}: {entry.about}\n"
            + f"{entry.created:%d %b %H:%M} · {entry.result}"
            + f" · {entry.status}" * (entry.status != "finished")
            + " · gallery" * ("/" in name)
            for name, entry in self._entries().items()
        }
        tick |= not set(ticked) <= set(labels)
        words, ticked = (text or "").casefold().split(), [name for name in ticked if name in labels]
        found = [name for name, label in labels.items() if all(word in f"{name} {label}".casefold() for word in words)]
        last = max(0, len(found) - 1) // _A_PAGE
        page = min(max(0, page + turn), last)
        names = found[page * _A_PAGE : (page + 1) * _A_PAGE]
        names = [name for name in ticked if name not in names] + names
        return {
            self._list: gr.update(choices=[(labels[name], name) for name in names])
            | ({"value": ticked} if tick else {}),
            self._count: counted(len(found), "run") + f", page {page + 1} of {last + 1}" * bool(last),
            self._newer: gr.Button(interactive=page > 0),
            self._older: gr.Button(interactive=page < last),
            self._page: page,
        }

    def _open(self, names: list[str]) -> Updates:
        entries = self._ticked(names)
        shown: Updates = {self._notice: gr.HTML(visible=False), self._one: gr.Column(visible=False), self._body: ""}
        try:
            if len(entries) > _MOST_COMPARED:
                raise InputError(f"At most {_MOST_COMPARED} runs fit side by side.")
            if len(entries) == 1:
                return shown | self._alone(entries[0], entries[0].folder.parent == self._desk.home)
            if not entries:
                return shown | {self._top: widgets.welcome(*_WELCOME)}
            columns = [(entry.folder.name, *_drawn(entry.folder)) for entry in entries]
            return shown | {self._top: widgets.side_by_side(history.differences([e.folder for e in entries]), columns)}
        except (InputError, OSError) as error:
            return shown | self._refusal(error) | {self._top: ""}

    def _alone(self, entry: Entry, is_own: bool) -> Updates:
        folder, (verdict, body) = entry.folder, _drawn(entry.folder)
        file, is_run, is_idle = folder / "report.html", (folder / "run.json").exists(), entry.status != "running"
        return {
            self._top: verdict,
            self._body: body,
            self._one: gr.Column(visible=True),
            self._own: gr.Column(visible=is_own and is_idle),
            self._files[0]: gr.DownloadButton(
                value=served(file, file.name) if file.exists() else None, visible=file.exists()
            ),
            self._files[1]: zipped(folder),
            self._resume: gr.Button(visible=entry.status != "finished"),
            self._repeat: gr.Button(visible=is_run),
            self._survival: gr.Accordion(visible=is_run and entry.kind != "video"),
            self._saving: gr.Accordion(visible=is_run),
            self._delete: gr.Button(visible=True),
            self._really: gr.Button(visible=False),
            self._preset: gr.DownloadButton(visible=False),
        }

    def _refusal(self, error: Exception) -> Updates:
        why = error if isinstance(error, InputError) else "Some of this run's files are missing."
        return {self._notice: gr.HTML(widgets.message(why, error=True), visible=True)}

    def _remove(self, text: str | None, page: int, names: list[str]) -> Updates:
        try:
            history.delete(self._ticked(names, own=True)[0], {path.parent.name for path in self._desk.needed()})
        except InputError as error:
            return self._refusal(error)
        return self._listing(text, page, [], tick=True) | self._open([])

    def _keep_preset(self, names: list[str], name: str | None) -> Updates:
        try:
            folder = self._ticked(names, own=True)[0].folder
            settings = history.settings_in(folder)
            file = own_preset_file(type(settings), name or "")
            text = preset_text(settings, f"The settings of the run {folder.name}.").encode()
            write_file(copy := scratch_file(file.name), text)
            if not self._desk.limits:
                write_file(file, text)
        except InputError as error:
            return self._refusal(error)
        said = f"Saved. It is “{file.stem}” in the Preset box, and for --preset."
        said = "Download the preset, and give its file to --preset." if self._desk.limits else said
        return {
            self._notice: gr.HTML(widgets.message(said), visible=True),
            self._preset: gr.DownloadButton(value=copy, visible=True),
        }

    async def _run(self, task: Callable[..., Settings], names: list[str], *more: Any) -> AsyncIterator[Updates]:
        try:
            job = await asyncio.to_thread(
                lambda: self._desk.submit(task(self._ticked(names, own=True)[0].folder, *more))
            )
        except InputError as error:
            yield self._refusal(error)
            return
        running = {self._stop: gr.Button(visible=True), self._notice: gr.HTML("", visible=True)}
        yield running | {self._job_id: job.id, self._own: gr.Column(visible=False)}
        async for html in follow(self._desk.queue, job):
            yield {self._notice: html}
        names = [job.result.folder.name] if isinstance(job.result, Finished) else names
        shown = await asyncio.to_thread(lambda: self._listing("", 0, names, tick=True) | self._open(names))
        yield (
            shown | {self._stop: gr.Button(visible=False)} | (self._refusal(InputError(job.error)) if job.error else {})
        )


def _resuming(folder: Path, *_: object) -> Settings:
    return history.settings_in(folder, out=folder)


def _repeating(folder: Path, *_: object) -> Settings:
    return checked(RerunSettings, {"run": folder})


def _defending(folder: Path, defences: str | None, adapt: bool) -> Settings:
    return checked(DefendSettings, {"run": folder, "defences": defences or "", "adapt": adapt})


def _drawn(folder: Path) -> tuple[Markup, Markup]:
    """The verdict and the body, as the report has them."""
    opened = history.open_any(folder)
    if isinstance(opened, Run):
        words, body, command = report.digest(opened), report.body(opened), opened.manifest.command
    else:
        words, body, command = opened.digest(), opened.body(), opened.record.command
    return parts.verdict(words), parts.stack(body, parts.code("The same run in a terminal", command) if command else "")
