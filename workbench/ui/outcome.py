"""A finished run on the page: its verdict above, and its command below, whatever a panel shows."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from workbench.attacks.settings import Settings
from workbench.runs.jobs import Job
from workbench.runs.markup import parts
from workbench.runs.reproduce import command_line
from workbench.runs.wording import Digest
from workbench.ui.files import is_upload


class Outcome:
    def __init__(self, lay_out_own: Callable[[], Sequence[Any]]) -> None:
        with gr.Column(visible=False) as self.column:
            self._verdict = gr.HTML()
            own = lay_out_own()
            self._command = gr.HTML()
        self.components = [self.column, self._verdict, self._command, *own]

    def show(self, job: Job, words: Digest) -> dict[Any, Any]:
        assert isinstance(job.asked, Settings)
        return {
            self.column: gr.Column(visible=True),
            self._verdict: parts.verdict(words),
            self._command: parts.code("The same run in a terminal", command_line(_as_the_user_has_it(job.asked))),
        }


def downloads(*labels: str, with_zip: bool = True) -> list[gr.DownloadButton]:
    """A row of buttons: the panel's own files, and then the whole run."""
    with gr.Row():
        return [
            gr.DownloadButton(label, variant="secondary" if place else "primary", size="md", min_width=150)
            for place, label in enumerate([*labels, *["Whole run (zip)"] * with_zip])
        ]


def _as_the_user_has_it(settings: Settings) -> Settings:
    """Name uploads by their file names: the server's copies mean nothing in a terminal."""
    uploads = {name: Path(place.name) for name, place in settings.places().items() if is_upload(place)}
    return settings.model_copy(update=uploads | {"out": None})
