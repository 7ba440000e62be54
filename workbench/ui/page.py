"""The page as a whole, and the server behind it."""

import os
from typing import Any

import gradio as gr

from workbench import paths
from workbench.errors import InputError, first_line
from workbench.runs.camera.streams import Streams
from workbench.runs.jobs import JobQueue
from workbench.runs.markup import STYLE
from workbench.ui.classifier_tab import ClassifierTab
from workbench.ui.concept_tab import ConceptTab
from workbench.ui.frames import frame_route
from workbench.ui.markup import resource, widgets
from workbench.ui.patch_tab import PrintPanel, TestPanel, TrainPanel
from workbench.ui.studies_tab import StudiesTab
from workbench.ui.transfer_tab import MatrixPanel, QueryPanel
from workbench.ui.video_panel import VideoPanel
from workbench.ui.vlm_tab import VlmTab
from workbench.ui.webcam_panel import WebcamPanel

MAX_UPLOAD = "200mb"


def build(queue: JobQueue, streams: Streams) -> gr.Blocks:
    day = 24 * 3600
    page = gr.Blocks(title="Robustness Workbench", analytics_enabled=False, delete_cache=(day, day))
    with page:
        gr.HTML(widgets.header(), padding=False)
        with gr.Tabs() as tabs:
            attacks = VlmTab(queue), ClassifierTab(queue)
            with gr.Tab("Transfer", id="transfers"), gr.Tabs(elem_classes="wb-inner") as transfer_tabs:
                transfers = MatrixPanel(queue), QueryPanel(queue)
            concept = ConceptTab(queue)
            studies = StudiesTab(queue)
            with gr.Tab("Patch", id="patches"), gr.Tabs(elem_classes="wb-inner") as patch_tabs:
                train, test, printing = TrainPanel(queue), TestPanel(queue), PrintPanel()
            with gr.Tab("Webcam", id="webcam"), gr.Tabs(elem_classes="wb-inner") as webcam_tabs:
                webcam, video = WebcamPanel(streams), VideoPanel(queue)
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
            for panel in (*attacks, *transfers, concept, studies, train, test, video)
        }
        for panel, job_id in jobs.items():
            panel.wire(page, job_id)
        printing.wire()
        webcam.wire()
        train.hand_on(jobs[train], [test.choice, printing.choice, webcam.choice, video.choice])
    for handler in page.fns.values():
        handler.api_visibility, handler.show_progress = "private", "hidden"
    # Handlers only watch: the job queue decides what runs when.
    page.queue(default_concurrency_limit=None)
    return page


def _remember_open_tab(page: gr.Blocks, row: gr.Tabs, opened: gr.BrowserState) -> None:
    for tab in row.children:
        assert isinstance(tab, gr.Tab)
        tab.select(lambda name=tab.id: name, None, opened)
    page.load(lambda name: gr.Tabs(selected=name) if name else gr.skip(), opened, row)


def _browser_memory(name: str) -> gr.BrowserState:
    """A string that survives a reload. Gradio wants a key to scramble it with; nothing relies on that."""
    return gr.BrowserState("", storage_key=f"workbench-{name}", secret="workbench")


def launch_options(streams: Streams) -> dict[str, Any]:
    """The look of the page, with nothing fetched from elsewhere and nothing reported to anyone."""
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
        "app_kwargs": {"routes": [frame_route(streams)]},
        "allowed_paths": [str(paths.ASSETS)],
        "footer_links": [],
        "run_history": False,
        "enable_monitoring": False,
        "ssr_mode": False,
        "max_file_size": MAX_UPLOAD,
    }


def serve(host: str = "127.0.0.1", port: int | None = None) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    streams = Streams()
    page = build(JobQueue(), streams)
    try:
        *_, address, _ = page.launch(
            server_name=host, server_port=port, quiet=True, prevent_thread_lock=True, **launch_options(streams)
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"The page cannot listen on {host}; try another --port ({first_line(error)}).") from error
    print(f"The workbench is at {address} (Ctrl-C to quit)", flush=True)
    page.block_thread()
