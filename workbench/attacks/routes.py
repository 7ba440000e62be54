"""Where one command, given certain inputs, is another. No torch is needed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench import paths
from workbench.attacks.presets import preset_names
from workbench.attacks.settings import ClassifierSettings, EvaluateSettings, ImagesSettings, QuerySettings, Settings
from workbench.models.catalogue import MAP_VICTIMS

_KEPT_FOR_JUDGING = set(ImagesSettings.model_fields) - {"model", "out", *ImagesSettings.unused}


def routed(kind: type[Settings], given: Mapping[str, Any]) -> tuple[type[Settings], dict[str, Any]]:
    values = dict(given)
    if kind is ClassifierSettings and str(given.get("preset")).lower() in preset_names(QuerySettings):
        return QuerySettings, values
    if kind is ClassifierSettings and given.get("eval") and given.get("out") and _is_done(Path(given["out"])):
        kept = {name: value for name, value in given.items() if name in _KEPT_FOR_JUDGING}
        if "model" in given and not Path(given["out"], "run.json").expanduser().exists():
            kept["model"] = given["model"]
        return ImagesSettings, {"victims": MAP_VICTIMS} | kept | {"adversarial": given["out"]}
    if kind is EvaluateSettings and holds_no_patch(str(given.get("patch", ""))):
        values["adversarial"] = values.pop("patch")
        return ImagesSettings, values
    return kind, values


def holds_no_patch(word: str) -> bool:
    folder = paths.place(word)
    return folder is not None and folder.is_dir() and not (folder / "patch.png").exists()


def _is_done(out: Path) -> bool:
    """Whether `--eval` finds images to judge there. A run that was itself begun with it goes on instead."""
    out = out.expanduser()
    with suppress(OSError, ValueError, KeyError, TypeError):
        return not json.loads((out / "run.json").read_bytes())["settings"].get("eval")
    return out.is_dir() and any(not path.name.startswith(".") for path in out.iterdir())
