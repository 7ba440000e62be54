"""Every setting, declared once. Flags, form fields, presets and `run.json` all come from here.

This package imports no torch, so that `workbench --help` answers at once.
"""

from workbench.attacks.settings.audits import AuditSettings
from workbench.attacks.settings.base import MapSettings, Settings
from workbench.attacks.settings.classifier import ClassifierSettings, ImagesSettings, QuerySettings
from workbench.attacks.settings.concepts import ConceptSettings
from workbench.attacks.settings.patches import (
    EvaluateSettings,
    PatchSettings,
    SceneSettings,
    SheetSettings,
    VideoSettings,
)
from workbench.attacks.settings.per_image import DEFAULT_EPS, BudgetSettings
from workbench.attacks.settings.revisits import DefendSettings, RerunSettings
from workbench.attacks.settings.sweeps import SweepSettings, TransferSettings
from workbench.attacks.settings.vlm import ApplySettings, RejudgeSettings, VlmSettings

__all__ = [
    "DEFAULT_EPS",
    "KINDS",
    "TASKS",
    "ApplySettings",
    "AuditSettings",
    "BudgetSettings",
    "ClassifierSettings",
    "ConceptSettings",
    "DefendSettings",
    "EvaluateSettings",
    "ImagesSettings",
    "MapSettings",
    "PatchSettings",
    "QuerySettings",
    "RejudgeSettings",
    "RerunSettings",
    "SceneSettings",
    "Settings",
    "SheetSettings",
    "SweepSettings",
    "TransferSettings",
    "VideoSettings",
    "VlmSettings",
]

KINDS: dict[str, type[Settings]] = {
    settings.kind: settings
    for settings in (
        VlmSettings,
        RejudgeSettings,
        ClassifierSettings,
        QuerySettings,
        ConceptSettings,
        PatchSettings,
        EvaluateSettings,
        ImagesSettings,
        VideoSettings,
        AuditSettings,
    )
}
"""Those that leave one run."""

TASKS = KINDS | {kind.kind: kind for kind in (TransferSettings, SweepSettings, DefendSettings, RerunSettings)}
