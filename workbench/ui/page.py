"""The page as a whole."""

from typing import Any

import gradio as gr

from workbench.runs.camera.streams import Streams
from workbench.runs.markup import STYLE
from workbench.ui.audit_tab import AuditTab
from workbench.ui.classifier_tab import ClassifierTab
from workbench.ui.concept_tab import ConceptTab
from workbench.ui.desk import Desk
from workbench.ui.endpoints import Endpoints
from workbench.ui.markup import resource, widgets
from workbench.ui.patch_tab import PrintPanel, TestPanel, TrainPanel
from workbench.ui.runs_tab import RunsTab
from workbench.ui.studies_tab import StudiesTab
from workbench.ui.transfer_tab import MatrixPanel, QueryPanel
from workbench.ui.video_panel import VideoPanel
from workbench.ui.vlm_tab import VlmTab
from workbench.ui.webcam_panel import WebcamPanel

_MOST_EVENTS = 1000
"""At once. Each visitor who is watching a job holds one."""


def build(desk: Desk, streams: Streams) -> gr.Blocks:
    day = 24 * 3600
    page = gr.Blocks(title="Robustness Workbench", analytics_enabled=False, delete_cache=(day, day))
    with page:
        gr.HTML(widgets.header(), padding=False, js_on_load=resource("idle.js"))
        with gr.Tabs() as tabs:
            attacks = VlmTab(desk), ClassifierTab(desk)
            audit = AuditTab(desk)
            with gr.Tab("Transfer", id="transfers"), gr.Tabs(elem_classes="wb-inner") as transfer_tabs:
                transfers = MatrixPanel(desk), QueryPanel(desk)
            concept = ConceptTab(desk)
            studies = StudiesTab(desk)
            with gr.Tab("Patch", id="patches"), gr.Tabs(elem_classes="wb-inner") as patch_tabs:
                train, test, printing = TrainPanel(desk), TestPanel(desk), PrintPanel(desk)
            with gr.Tab("Webcam", id="webcam"), gr.Tabs(elem_classes="wb-inner") as webcam_tabs:
                webcam, video = WebcamPanel(desk, streams), VideoPanel(desk)
            runs = RunsTab(desk)
        if desk.limits:
            gr.HTML(widgets.limits(desk.limits))
        # The memories lie outside the tabs, whose contents do not exist until they are opened.
        for name, row in (
            ("tab", tabs),
            ("transfer-tab", transfer_tabs),
            ("patch-tab", patch_tabs),
            ("webcam-tab", webcam_tabs),
        ):
            _remember_open_tab(page, row, _browser_memory(name))
        jobs = {
            panel: _browser_memory(f"{panel.settings.kind}-job")
            for panel in (*attacks, audit, *transfers, concept, studies, train, test, video)
        }
        for panel, job_id in jobs.items():
            panel.wire(page, job_id)
        runs.wire(page, _browser_memory("runs-job"))
        printing.wire()
        webcam.wire()
        train.hand_on(jobs[train], [test.choice, printing.choice, webcam.choice, video.choice])
        for handler in page.fns.values():
            handler.api_visibility, handler.show_progress = "private", "hidden"
            handler.show_progress_on = []  # Even hidden, it would have the browser touch every output at every update.
        Endpoints(desk, streams)
    # Handlers only watch: the job queue decides what runs when.
    page.queue(default_concurrency_limit=None, max_size=_MOST_EVENTS)
    # Gradio would look at its queue a thousand times a second, and each look holds up a job on the CPU.
    page._queue.sleep_when_free, page._queue.progress_update_sleep_when_free = 0.025, 1
    return page


def _remember_open_tab(page: gr.Blocks, row: gr.Tabs, opened: gr.BrowserState) -> None:
    for tab in row.children:
        assert isinstance(tab, gr.Tab)
        tab.select(lambda name=tab.id: name, None, opened)
    page.load(lambda name: gr.Tabs(selected=name) if name else gr.skip(), opened, row)


def _browser_memory(name: str) -> gr.BrowserState:
    """A string that survives a reload. Gradio wants a key to scramble it with; nothing relies on that."""
    return gr.BrowserState("", storage_key=f"workbench-{name}", secret="workbench")


def look() -> dict[str, Any]:
    """With nothing fetched from elsewhere."""
    theme = gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="slate",
        radius_size="lg",
        font=["system-ui", "Segoe UI", "Roboto", "sans-serif"],
        font_mono=["ui-monospace", "Consolas", "monospace"],
    )
    return {
        "theme": theme,
        "css": STYLE + resource("page.css") + resource("camera.css"),
        "footer_links": ["api"],
        "max_threads": _MOST_EVENTS,
    }
