"""The model and class that a patch stands for when the user names none. No torch is needed."""

from workbench.errors import InputError
from workbench.models.catalogue import CLASSIFIERS
from workbench.patches import Patch

DEFAULT_MODEL = "resnet18"


def own_model(patch: Patch | None, given: str | None) -> str:
    """A file may choose only among the catalogue's models: it must not start any other download."""
    if given or not patch or not patch.model:
        return given or DEFAULT_MODEL
    if not all(name.strip().lower() in CLASSIFIERS for name in patch.model.split(",")):
        raise InputError(f"'{patch.path.name}' was trained for '{patch.model[:200]}'; give that or another model.")
    return patch.model


def own_target(patch: Patch, given: str | None) -> str:
    if target := given or patch.target:
        return target
    raise InputError(f"'{patch.path.name}' does not say which class it aims at; give a target.")
