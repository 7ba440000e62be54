"""Whatever can be asked for, as one generator of events."""

from collections.abc import Callable, Iterator, Sequence

from torch import nn

from workbench.attacks.settings import Settings, SweepSettings, TransferSettings
from workbench.events import Event
from workbench.runs.runner import run_events
from workbench.runs.sweeps.plan import plan_of
from workbench.runs.sweeps.running import sweep_events


def events_of(
    settings: Settings,
    *,
    modules: Sequence[nn.Module] = (),
    stop: Callable[[], bool] = lambda: False,
    previews: bool = False,
) -> Iterator[Event]:
    if isinstance(settings, SweepSettings | TransferSettings):
        return sweep_events(plan_of(settings), settings.out, getattr(settings, "estimate", False), stop)
    return run_events(settings, modules=modules, stop=stop, previews=previews)
