"""Whatever can be asked for, as one generator of events."""

from collections.abc import Callable, Iterator

from torch import nn

from workbench.attacks.settings import DefendSettings, RerunSettings, Settings, SweepSettings, TransferSettings
from workbench.events import Event
from workbench.models.classifier_sources import weights_digest
from workbench.models.loading import NO_MODULES, Modules
from workbench.runs.repeating import rerun_events
from workbench.runs.runner import run_events
from workbench.runs.sweeps.defences import defence_plan
from workbench.runs.sweeps.plan import Fingerprints, plan_of
from workbench.runs.sweeps.running import sweep_events
from workbench.runs.sweeps.transfer import transfer_plan


def events_of(
    settings: Settings,
    *,
    modules: Modules = NO_MODULES,
    stop: Callable[[], bool] = lambda: False,
    previews: bool = False,
) -> Iterator[Event]:
    if isinstance(settings, SweepSettings):
        return sweep_events(plan_of(settings), settings, stop, previews)
    if isinstance(settings, TransferSettings):
        return sweep_events(transfer_plan(settings, _fingerprints(modules)), settings, stop, previews, modules)
    if isinstance(settings, DefendSettings):
        return sweep_events(defence_plan(settings, modules, _fingerprints(modules)), settings, stop, previews, modules)
    if isinstance(settings, RerunSettings):
        return rerun_events(settings, modules, stop, previews)
    return run_events(settings, modules=modules, stop=stop, previews=previews)


def _fingerprints(modules: Modules) -> Fingerprints:
    return Fingerprints(
        {name: f"{m} {weights_digest(m)}" if isinstance(m, nn.Module) else "" for name, m in modules.items()}
    )
