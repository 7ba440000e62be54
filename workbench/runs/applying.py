"""A universal perturbation on new pictures, with no model and no verdict."""

from pathlib import Path

from workbench.attacks.settings import ApplySettings
from workbench.errors import InputError
from workbench.images import png_bytes, read_image
from workbench.runs.folder import write_file
from workbench.samples import readable_samples
from workbench.universals import READ_SIDE, Universal


def apply_universal(settings: ApplySettings) -> tuple[list[Path], list[str]]:
    """Return the files written, and a sentence for each picture that could not be read."""
    universal, samples = Universal.read(settings.perturbation), readable_samples(settings.images)
    files = {sample: settings.out / f"{sample.stem}.png" for sample in samples}
    if taken := next((file for file in files.values() if file.exists()), None):
        raise InputError(f"'{taken}' already exists; choose another output folder.")
    written, unreadable = [], []
    for sample, file in files.items():
        try:
            picture = read_image(sample.path, READ_SIDE)
        except InputError as error:
            unreadable.append(str(error))
            continue
        write_file(file, png_bytes(universal.apply(picture)[1]))
        written.append(file)
    return written, unreadable
