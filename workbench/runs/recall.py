"""From what a run recorded back to its settings. No torch is needed."""

from collections.abc import Container
from pathlib import Path
from typing import Any

from workbench import paths
from workbench.attacks.presets import checked, preset_names
from workbench.attacks.settings import TASKS, Settings
from workbench.errors import InputError
from workbench.runs.records import Manifest


def stored_settings(kind: str, stored: dict[str, Any], **changes: Any) -> Settings:
    settings = TASKS[kind]
    values = {name: _here(value) for name, value in stored.items() if name not in settings.unused}
    preset = stored.get("preset", "")
    if preset not in preset_names(settings) and not Path(preset).is_file():  # Its values are all recorded.
        preset = settings.model_fields["preset"].default
    return checked(settings, values | {"preset": preset} | changes)


def settings_of(manifest: Manifest, **changes: Any) -> Settings:
    return stored_settings(manifest.kind, manifest.settings, **changes)


def _here(value: Any) -> Any:
    """A run may come from another installation, whose bundled files lay elsewhere."""
    _, bundled, rest = str(value).replace("\\", "/").rpartition("/assets/")
    moved = bundled and (paths.ASSETS / rest).exists() and not Path(value).exists()
    return str(paths.ASSETS / rest) if moved else value


def check_modules(manifest: Manifest, modules: Container[str]) -> None:
    if manifest.command is None and not modules:
        raise InputError("This run's model was a Python object, so do this from Python, and pass it as `model`.")
