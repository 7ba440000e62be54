"""Every setting, declared once. Flags, form fields, presets and `run.json` all come from here.

This package imports no torch, so that `workbench --help` answers at once.
"""

from workbench.attacks.settings.base import Settings
from workbench.attacks.settings.patches import (
    EvaluateSettings,
    PatchSettings,
    SceneSettings,
    SheetSettings,
    VideoSettings,
)
from workbench.attacks.settings.per_image import DEFAULT_EPS, BudgetSettings, ClassifierSettings, VlmSettings

__all__ = [
    "DEFAULT_EPS",
    "KINDS",
    "BudgetSettings",
    "ClassifierSettings",
    "EvaluateSettings",
    "PatchSettings",
    "SceneSettings",
    "Settings",
    "SheetSettings",
    "VideoSettings",
    "VlmSettings",
]

KINDS: dict[str, type[Settings]] = {
    settings.kind: settings
    for settings in (VlmSettings, ClassifierSettings, PatchSettings, EvaluateSettings, VideoSettings)
}
