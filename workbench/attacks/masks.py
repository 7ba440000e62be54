"""MAP's mask, for any kind of attack: from the settings, and to the page."""

import math

from workbench.attacks.settings import MapSettings
from workbench.engine.loop import Attack, View
from workbench.engine.masking import Mask
from workbench.engine.perturbations import PerImage
from workbench.images import Size, preview_bytes
from workbench.models.twin import to_image


def masks(settings: MapSettings, space: PerImage, steps: int, input_size: Size | None = None) -> list[View]:
    """One view, or none. A cell is measured on the model's input, so a larger picture has larger cells."""
    if not settings.map:
        return []
    sizes = [input_size or Size(*shape[1:]) for shape in space.shapes]
    grids = [(math.ceil(height / settings.map_cell), math.ceil(width / settings.map_cell)) for height, width in sizes]
    return [Mask(space, grids, (settings.map_first, settings.map_last), steps, settings.map_interpolation)]


def mask_of(attack: Attack) -> Mask | None:
    return next((view for view in attack.views if isinstance(view, Mask)), None)


def mask_previews(attack: Attack | None) -> list[tuple[bytes, str]]:
    mask = mask_of(attack) if attack else None
    if not mask or mask.latest is None:
        return []
    caption = f"MAP's mask: {1 - mask.latest.mean():.0%} of the perturbation is hidden (black)"
    return [(preview_bytes(to_image(255 * mask.latest.expand(3, -1, -1))), caption)]
