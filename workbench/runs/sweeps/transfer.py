"""The plan of a surrogate-by-victim matrix."""

from pathlib import Path

from workbench.attacks.presets import changes, checked, resolve
from workbench.attacks.settings import ClassifierSettings, ImagesSettings, RejudgeSettings, TransferSettings
from workbench.errors import InputError
from workbench.models.catalogue import names_in
from workbench.runs.folder import Run
from workbench.runs.sweeps.plan import Cell, Fingerprints, Plan, Study, named
from workbench.tables import listed

_FOR_JUDGING = ("runs", "victims", "preset", "fit", "batch_size", "device", "out")


def transfer_plan(settings: TransferSettings, fingerprints: Fingerprints) -> Plan:
    cells = _judging(settings, settings.runs, fingerprints) if settings.runs else _attacking(settings, fingerprints)
    return Plan("transfer", cells, Study(plot="victim"), is_matrix=True, is_exclusive=not settings.runs)


def _attacking(settings: TransferSettings, fingerprints: Fingerprints) -> list[Cell]:
    shared = {name: value for name, value in settings if name in ClassifierSettings.model_fields}
    cells = []
    for surrogate in names_in(settings.surrogates):
        for masked in (False, True) if settings.paired else (settings.map,):
            own = {"model": names_in(surrogate, "+"), "map": masked, "out": None, "share_time": True}
            attack = checked(ClassifierSettings, shared | own)
            labels = {"surrogate": surrogate} | (
                {"map": "with MAP" if masked else "without MAP"} if settings.paired else {}
            )
            cells.append(Cell(labels, attack, named("-".join(labels.values()), fingerprints.of(attack))))
    return cells


def _judging(settings: TransferSettings, runs: str, fingerprints: Fingerprints) -> list[Cell]:
    given = changes(settings)
    if idle := next((name for name in given if name not in _FOR_JUDGING), None):
        raise InputError(f"Finished runs are only judged, so the setting '{idle}' has no use here.")
    own: dict[str, object] = {
        name: getattr(settings, name) for name in ("fit", "batch_size") if name in settings.model_fields_set
    }
    cells, folders = [], listed(runs)
    names = [Path(folder).absolute().name for folder in folders]
    for folder, name in zip(folders, names, strict=True):
        run = Run.open(Path(folder).expanduser())
        labels = {"run": name if names.count(name) == 1 else folder, "model": run.manifest.settings["model"] or ""}
        if run.manifest.kind != "vlm":
            images = resolve(
                ImagesSettings,
                {"adversarial": run.folder, "victims": settings.victims, "device": settings.device, **own},
            )
            cells.append(Cell(labels, images, named(name, fingerprints.of(images))))
            continue
        if "victims" not in settings.model_fields_set:
            raise InputError("The setting 'victims' is needed: the vision-language models to judge the run on.")
        for victim in dict.fromkeys([labels["model"], *listed(settings.victims)]):
            judging = resolve(RejudgeSettings, {"run": run.folder, "model": victim, "device": settings.device, **own})
            cells.append(
                Cell(labels | {"victim": victim}, judging, named(f"{name}-{victim}", fingerprints.of(judging)))
            )
    return cells
