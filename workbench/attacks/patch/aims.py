"""Which class of each model a patch aims at, and where it may lie."""

from collections.abc import Sequence

from workbench.attacks.settings import SceneSettings
from workbench.errors import InputError
from workbench.judge.patch import Aim, fits
from workbench.models.classifier import Classifier
from workbench.placement import Protocol


def aims_at(models: Sequence[Classifier], target: str) -> list[Aim]:
    if target.lstrip("#").isdigit() and len({len(model.classes) for model in models}) > 1:
        raise InputError(f"These models have different classes, so '{target}' is not one class; give its name.")
    aims = []
    for model in models:
        try:
            aims.append(Aim(model, model.classes.find(target)))
        except InputError as error:
            raise InputError(f"With {model.identity.source}: {error}" if len(models) > 1 else str(error)) from None
    return aims


def protocol(settings: SceneSettings, shape: tuple[int, int], side: int, models: Sequence[Classifier]) -> Protocol:
    """The placements that the settings describe, if the largest of them fits every model's input."""
    largest, turned = round(side * settings.scale_max), settings.turn == "any"
    for model in models:
        if not fits(shape, largest, turned, model.frame):
            most = max(n for n in range(side) if fits(shape, round(n * settings.scale_max), turned, model.frame))
            raise InputError(
                f"A patch of {side} px, enlarged {settings.scale_max:g} times{' and turned' * turned}, does not fit "
                f"the {model.frame[0]}×{model.frame[1]} input of {model.identity.source}; give a size up to {most}."
            )
    return Protocol(side, (settings.scale_min, settings.scale_max), settings.turn, settings.tilt, settings.camera)
