"""The adversarial images of a sweep's runs, a page at a time. Each opens its comparison."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import gradio as gr

from workbench.images import preview_bytes, read_image
from workbench.judge.verdicts import ClassifierVerdict
from workbench.runs.folder import Run
from workbench.runs.markup import parts
from workbench.runs.per_image.report import exhibit
from workbench.runs.records import ImageRecord
from workbench.runs.sweeps.results import Sweep
from workbench.ui.comparison import Comparison
from workbench.ui.files import made_once, own_folder, place_for

_A_PAGE = 12
_THUMBNAIL = 192


class Gallery:
    def __init__(self) -> None:
        with gr.Column(visible=False) as self._column:
            gr.HTML(parts.heading("The images"))
            self._page = gr.Dropdown(label="Images", container=False, interactive=True)
            self._pictures = gr.Gallery(
                label="Adversarial images",
                show_label=False,
                container=False,
                columns=6,
                allow_preview=False,
                object_fit="cover",
                interactive=False,
                buttons=[],
                elem_classes="wb-gallery",
            )
            self._title = gr.HTML()
            self._comparison = Comparison(with_zip=False)
            self._figures = gr.HTML()
        self._opened = [self._title, self._figures, *self._comparison.components]
        self.components = [self._column, self._page, self._pictures, *self._opened]

    def wire(self, job_id: gr.BrowserState, find: Callable[[str], Sweep | None]) -> None:
        def turn(job: str, page: str) -> Any:
            return self._show_page(sweep, page) if (sweep := find(job)) else gr.skip()

        def choose(job: str, page: str, event: gr.SelectData) -> Any:
            if not (sweep := find(job)):
                return gr.skip()
            run, records = _records(sweep, page)
            return self._open(run, records[event.index])

        self._page.input(turn, [job_id, self._page], [self._pictures, *self._opened])
        self._pictures.select(choose, [job_id, self._page], self._opened)

    def show(self, sweep: Sweep) -> dict[Any, Any]:
        if not (pages := list(_pages(sweep))):
            return {self._column: gr.Column(visible=False)}
        first = gr.Dropdown(pages, value=pages[0], visible=len(pages) > 1)
        return {self._column: gr.Column(visible=True), self._page: first} | self._show_page(sweep, pages[0])

    def _show_page(self, sweep: Sweep, page: str) -> dict[Any, Any]:
        run, records = _records(sweep, page)
        pictures = [(_thumbnail(run.adversarial(record.stem)), _caption(record)) for record in records]
        return {self._pictures: pictures} | self._open(run, records[0])

    def _open(self, run: Run, record: ImageRecord) -> dict[Any, Any]:
        shown = exhibit(run, record)
        return self._comparison.show(run, shown) | {
            self._title: parts.heading(record.source),
            self._comparison.scores: parts.victims(getattr(shown.verdict, "victims", [])),
            self._figures: parts.figures(shown.perturbation),
        }


def _thumbnail(file: Path) -> Path:
    place = place_for(own_folder(), f"{file.stem}.jpg", file, file.stat().st_mtime_ns)
    return made_once(place, lambda to: to.write_bytes(preview_bytes(read_image(file), _THUMBNAIL)))


def _pages(sweep: Sweep) -> dict[str, tuple[str, int]]:
    """From each page's name to its run and its first image."""
    pages = {}
    for row in sweep.rows:
        name = ", ".join(value for axis, value in row.labels.items() if axis != "victim")
        for first in range(0, row.images, _A_PAGE):
            which = f": {first + 1} to {min(first + _A_PAGE, row.images)}" * (row.images > _A_PAGE)
            pages[name + which] = row.runs[0], first
    return pages


def _records(sweep: Sweep, page: str) -> tuple[Run, list[ImageRecord]]:
    name, first = _pages(sweep)[page]
    run = Run.open(sweep.folder / "runs" / name)
    return run, list(islice((record for record in run.records(first) if record.verdict), _A_PAGE))


def _caption(record: ImageRecord) -> str:
    trials = record.verdict.victims if isinstance(record.verdict, ClassifierVerdict) else []
    counted = [trial.success for trial in trials if not (trial.already or trial.white_box)]
    return f"Fooled {sum(counted)} of {len(counted)}" if counted else "Not counted"
