"""The plan that asks whether a run survives defences, and what those cost on clean pictures."""

from collections.abc import Container, Iterator
from typing import Any

from workbench.attacks.presets import checked
from workbench.attacks.settings import (
    DefendSettings,
    EvaluateSettings,
    ImagesSettings,
    RejudgeSettings,
    Settings,
)
from workbench.attacks.settings.own_model import OwnModelSettings
from workbench.errors import InputError
from workbench.runs.folder import Run
from workbench.runs.recall import check_modules, settings_of
from workbench.runs.sweeps.plan import Cell, Fingerprints, Plan, Study, named
from workbench.tables import listed

_ADAPTABLE = ("vlm", "classifier", "query", "concept", "patch", "audit")
_AS_IT_WAS, _ADAPTED = "the run's own", "made through the defence"
_UPPER_BOUND = "No attack was made through the defences, so these figures flatter them."


def defence_plan(asked: DefendSettings, modules: Container[str], fingerprints: Fingerprints) -> Plan:
    run = Run.open(asked.run)
    manifest = run.manifest
    if manifest.kind == "video":
        raise InputError("A video holds no attack. Give its patch's run, or run the video again with --defence.")
    if manifest.model.library == "function":
        raise InputError("This run's victim was a function; put the defence inside that, and attack it again.")
    if not run.summary:
        raise InputError(f"'{asked.run.name}' has no judged result yet; finish it first.")
    check_modules(manifest, modules)
    adapts = asked.adapt and manifest.kind in _ADAPTABLE
    ungated: dict[str, Any] = {"fail_under": None} if "fail_under" in manifest.settings else {}

    def cells() -> Iterator[tuple[str, str, Settings]]:
        yield "none", _AS_IT_WAS, _judging(run, None, asked.device)
        for defence in listed(asked.defences):
            yield defence, _AS_IT_WAS, _judging(run, defence, asked.device)
        for defence in listed(asked.defences) * adapts:
            yield defence, _ADAPTED, settings_of(manifest, defence=defence, device=asked.device, out=None, **ungated)

    return Plan(
        f"Defences against {asked.run.name}",
        [Cell({"defence": d, "attack": a}, s, named(f"{d}-{s.kind}", fingerprints.of(s))) for d, a, s in cells()],
        Study(description="" if adapts else _UPPER_BOUND, plot="defence"),
        is_matrix=True,
    )


def _judging(run: Run, defence: str | None, device: str) -> Settings:
    stored, kind = run.manifest.settings, run.manifest.kind
    given: dict[str, Any] = {"defence": defence, "device": device, "out": None}
    if run.manifest.model.family:
        source = run.folder / "budgets" / _largest_budget(run) if kind == "audit" else run.folder
        if kind == "rejudge":
            return settings_of(run.manifest, **given)
        return checked(RejudgeSettings, given | {"run": source})
    if kind == "evaluate":
        return settings_of(run.manifest, **given)
    if kind == "patch":
        own = dict(settings_of(run.manifest))
        shared = {name: own[name] for name in EvaluateSettings.model_fields if name in own}
        pictures = own["test_images"] or own["images"]  # Those that it was trained on are left out.
        return checked(
            EvaluateSettings, shared | given | {"patch": run.folder, "images": pictures, "preset": "standard"}
        )
    described = {name: stored[name] for name in OwnModelSettings.described if name in stored}
    victims = ",".join(getattr(run.summary, "victims", ())) or None
    about = {"adversarial": run.folder, "model": stored["model"], "victims": victims}
    return checked(ImagesSettings, described | about | given)


def _largest_budget(run: Run) -> str:
    return max((folder.name for folder in (run.folder / "budgets").glob("[0-9]*")), key=float)
