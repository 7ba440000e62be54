"""Gradio keeps a copy of the whole page for every page load and every call of an endpoint, and drops none."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any

from gradio.state_holder import StateHolder

MOST = 500
_ROUND_SECONDS = 2
_IDLE_SECONDS, _CLOSED_SECONDS = 5, 300


def forget_idle(holder: StateHolder, now: datetime) -> None:
    """An endpoint's session holds no state, so nothing is lost with it. A closed page has a while to reconnect."""
    with holder.lock:
        for name, session in list(holder.session_data.items()):
            idle = (now - holder.time_last_used.get(name, now)).total_seconds()
            if (idle > _IDLE_SECONDS and not session.state_data) or (idle > _CLOSED_SECONDS and session.is_closed):
                del holder.session_data[name], holder.time_last_used[name]


@asynccontextmanager
async def keeping_few(app: Any) -> AsyncIterator[None]:
    """In the server's own loop, because Gradio looks its sessions up there without the lock."""

    async def rounds() -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            forget_idle(app.state_holder, datetime.now())

    task = asyncio.create_task(rounds())
    yield
    task.cancel()
