from datetime import datetime, timedelta

import gradio as gr
from gradio.state_holder import StateHolder

from workbench.ui.sessions import forget_idle


def test_calls_and_closed_pages_are_forgotten_and_open_pages_are_not():
    with gr.Blocks(analytics_enabled=False) as page:
        state = gr.State(0)
    (holder := StateHolder()).set_blocks(page)
    for name in ("open", "closed"):
        holder[name][state._id] = 1
    holder["closed"].is_closed, holder["call"].is_closed = True, False
    for seconds, kept in ((1, {"open", "closed", "call"}), (10, {"open", "closed"}), (1000, {"open"})):
        forget_idle(holder, datetime.now() + timedelta(seconds=seconds))
        assert set(holder.session_data) == kept
