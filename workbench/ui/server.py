"""The server behind the page."""

import gc
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from workbench import paths
from workbench.attacks.settings.serving import ServeSettings
from workbench.errors import InputError, first_line
from workbench.platforms import in_a_space, on_zero_gpu

_LOCAL_UPLOAD_MEGABYTES = 200


def serve(serving: ServeSettings) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Gradio serves whatever its cache holds, so this server shares none. It reads the place as it is imported.
    with tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as cache:
        os.environ["GRADIO_TEMP_DIR"] = str(Path(cache).resolve())
        _serve(serving)


def _serve(serving: ServeSettings) -> None:
    from starlette.middleware import Middleware

    from workbench.hosting.limits import Limits
    from workbench.hosting.zero_gpu import ForkedWorker
    from workbench.runs.camera.streams import Streams
    from workbench.runs.history import forget_uploads
    from workbench.runs.jobs import JobQueue
    from workbench.ui import sessions
    from workbench.ui.desk import Desk
    from workbench.ui.frames import frame_route
    from workbench.ui.guard import Guard
    from workbench.ui.page import build, look

    limits = Limits.read(serving.limits)
    desk = Desk(JobQueue(ForkedWorker(limits.seconds) if on_zero_gpu() else None), serving)
    streams = Streams("cpu" if on_zero_gpu() else "auto", limits.streams if desk.limits else None)
    page = build(desk, streams)
    guards = [Middleware(Guard, desk.open_to_strangers(), in_a_space())] if desk.limits else []
    options: dict[str, Any] = {
        "server_name": serving.address,
        "server_port": serving.port,
        "share": serving.share,
        "auth": serving.login and tuple(serving.login.split(":", 1)),
        "ssl_certfile": serving.certificate and str(serving.certificate),
        "ssl_keyfile": serving.key and str(serving.key),
        "ssl_verify": False,  # Of Gradio's own call to itself, which a self-signed certificate would fail.
        "app_kwargs": {"routes": [frame_route(streams)], "middleware": guards, "lifespan": sessions.keeping_few},
        "allowed_paths": [str(paths.ASSETS)],
        "max_file_size": f"{limits.upload_megabytes if desk.limits else _LOCAL_UPLOAD_MEGABYTES}mb",
        "state_session_capacity": sessions.MOST,
        "run_history": False,
        "enable_monitoring": False,
        "ssr_mode": False,
        "mcp_server": False,
    }
    try:
        _, address, public = page.launch(quiet=True, prevent_thread_lock=True, **options, **look())
    except (OSError, OverflowError) as error:
        cause = first_line(error)
        raise InputError(f"The page cannot listen on {serving.address}; try another --port ({cause}).") from error
    print(f"The workbench is at {public or address} ({'hosted; ' * serving.is_hosted}Ctrl-C to quit)", flush=True)
    gc.freeze()  # A full collection holds up every visitor, so it should not go through the page as well.
    forget_uploads(paths.runs_folder())
    page.block_thread()
