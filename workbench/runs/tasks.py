"""Whatever can be asked for, as one generator of events."""

from collections.abc import Callable, Iterator

from torch import nn

from workbench.attacks.settings import Settings, SweepSettings, TransferSettings
from workbench.events import Event
from workbench.models.classifier_sources import weights_digest
from workbench.models.loading import NO_MODULES, Modules
from workbench.runs.runner import run_events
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
        return sweep_events(plan_of(settings), settings.out, settings.estimate, stop, previews)
    if isinstance(settings, TransferSettings):
        plan = transfer_plan(settings, Fingerprints({name: _fingerprint(module) for name, module in modules.items()}))
        return sweep_events(plan, settings.out, False, stop, previews, modules)
    return run_events(settings, modules=modules, stop=stop, previews=previews)


def _fingerprint(module: object) -> str:
    return f"{module} {weights_digest(module)}" if isinstance(module, nn.Module) else ""
