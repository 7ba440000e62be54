"""The page as a whole, and the server behind it."""

import os
from importlib.resources import files
from typing import Any

import gradio as gr

from workbench.errors import InputError, first_line
from workbench.runs.jobs import JobQueue
from workbench.runs.report import STYLE
from workbench.ui.classifier_tab import ClassifierTab
from workbench.ui.markup import widgets
from workbench.ui.vlm_tab import VlmTab

MAX_UPLOAD = "200mb"


def build(queue: JobQueue) -> gr.Blocks:
    day = 24 * 3600
    page = gr.Blocks(title="Robustness Workbench", analytics_enabled=False, delete_cache=(day, day))
    with page:
        gr.HTML(widgets.header(), padding=False)
        with gr.Tabs() as tabs:
            panels = [tab(queue) for tab in (VlmTab, ClassifierTab)]
        opened = _browser_memory("tab")  # Outside the tabs, whose contents do not exist until they are opened.
        for panel in panels:
            panel.wire(page, _browser_memory(f"{panel.settings.kind}-job"))
            panel.tab.select(lambda kind=panel.settings.kind: kind, None, opened)
        page.load(lambda kind: gr.Tabs(selected=kind) if kind else gr.skip(), opened, tabs)
    for handler in page.fns.values():
        handler.api_visibility, handler.show_progress = "private", "hidden"
    # Handlers only watch: the job queue decides what runs when.
    page.queue(default_concurrency_limit=None)
    return page


def _browser_memory(name: str) -> gr.BrowserState:
    """A string that survives a reload. Gradio wants a key to scramble it with; nothing relies on that."""
    return gr.BrowserState("", storage_key=f"workbench-{name}", secret="workbench")


def launch_options() -> dict[str, Any]:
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
        "css": STYLE + files(__package__).joinpath("templates/page.css").read_text(encoding="utf-8"),
        "footer_links": [],
        "run_history": False,
        "enable_monitoring": False,
        "ssr_mode": False,
        "max_file_size": MAX_UPLOAD,
    }


def serve(host: str = "127.0.0.1", port: int | None = None) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    page = build(JobQueue())
    try:
        *_, address, _ = page.launch(
            server_name=host, server_port=port, quiet=True, prevent_thread_lock=True, **launch_options()
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"The page cannot listen on {host}; try another --port ({first_line(error)}).") from error
    print(f"The workbench is at {address} (Ctrl-C to quit)", flush=True)
    page.block_thread()
