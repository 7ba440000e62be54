"""Whether a visitor's job may run. Names and files are screened before anything reads them, and sizes after."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from workbench import textures, videos
from workbench.attacks.fields import fields_of
from workbench.attacks.patch.defaults import own_model
from workbench.attacks.presets import preset_names
from workbench.attacks.settings import EvaluateSettings, Settings, SweepSettings, VideoSettings
from workbench.errors import InputError, did_you_mean
from workbench.hosting.limits import Limits
from workbench.images import FORMATS, SUFFIXES
from workbench.models import catalogue
from workbench.patches import bundled_patches, read_patch
from workbench.runs.sweeps.plan import plan_of, study_names
from workbench.tables import listed

OPERATORS_OWN = ("out", "runs", "scheduler", "library", "reference_model", "device", "arch", "classes", "examples")
"""Settings that could reach the server's files, its network or its other devices."""
_MODELS = ("model", "victims", "surrogate", "surrogates")
_STEPS = ("steps", "queries", "target_steps", "vlm_steps", "patch_steps", "squares")
# These set how much memory a step takes.
_MOST = {"batch_size": 32, "max_side": 1280, "prompts_per_step": 16, "images_per_step": 8, "shots": 4, "test_shots": 4}


@dataclass(frozen=True)
class Admission:
    limits: Limits
    models: Collection[str]
    is_own: Callable[[Path], bool]
    """Whether this visitor uploaded a file or a folder, or it is a bundled one."""

    def screen(self, kind: type[Settings], given: Mapping[str, Any]) -> None:
        """Look at values as they came. A refusal never tells whether a path exists."""
        fields = {field.name: field for field in fields_of(kind)}
        names: dict[str, Collection[str]] = {
            "preset": preset_names(kind, own=False),
            "study": study_names(),
            "clip": catalogue.SCORERS,
            "patch": bundled_patches(),
            "concept": textures.PATTERNS,
        }
        for name, value in given.items():
            if value in (None, "") or (name in fields and value == fields[name].default):
                continue
            if name not in fields:
                raise InputError(f"There is no setting '{name[:60]}'{did_you_mean(name[:60], fields)}")
            if not isinstance(value, str | int | float | Path):
                raise InputError(f"The setting '{name}' must be text or a number.")
            if name in OPERATORS_OWN:
                raise InputError(f"The setting '{name}' is not available on this server.")
            if name in _MODELS:
                self.check_models(str(value))
            elif name == "others":
                self._one_of(name, listed(str(value)), textures.PATTERNS)
            elif isinstance(value, Path) and (fields[name].type is Path or name in ("patch", "concept")):
                if not self.is_own(value):
                    raise InputError(f"The file for '{name}' is not one of your uploads; upload it again.")
            elif fields[name].type is Path:
                raise InputError(f"The setting '{name}' takes an upload; this server opens no paths or addresses.")
            elif name in names:
                self._one_of(name, [str(value)], names[name])

    def _one_of(self, name: str, chosen: list[str], offered: Collection[str]) -> None:
        if stray := next((word for word in chosen if word not in offered), None):
            raise InputError(f"For '{name}', this server offers {', '.join(offered)}, and not '{stray[:60]}'.")

    def check_models(self, text: str) -> None:
        whole = text in self.models
        self._one_of("model", [] if whole else [name.strip() for name in re.split(r"[,+]", text)], self.models)

    def screen_models(self, values: Mapping[str, Any]) -> None:
        for name in _MODELS:
            if values.get(name):
                self.check_models(values[name])

    def admit(self, settings: Settings) -> None:
        """Look at all that a job will use, its defaults too."""
        for place in settings.places().values():
            self.check_files(place)
        jobs = (
            [cell.settings for cell in plan_of(settings).cells] if isinstance(settings, SweepSettings) else [settings]
        )
        for job in jobs:
            values = {name: value for name, value in job if name not in job.unused and value}
            if isinstance(job, EvaluateSettings | VideoSettings):
                values["model"] = own_model(read_patch(job.patch) if job.patch else None, job.model)
            values["victims"] = getattr(job, "victim_names", values.get("victims"))
            self.screen_models(values)
            for name, most in (dict.fromkeys(_STEPS, self.limits.steps) | _MOST).items():
                if values.get(name, 0) > most:
                    raise InputError(f"On this server, the setting '{name}' is at most {most:,}.")

    def check_files(self, place: Path) -> None:
        files = list(place.iterdir()) if place.is_dir() else [place]
        if sum(file.suffix.lower() in (*SUFFIXES, *videos.SUFFIXES) for file in files) > self.limits.images:
            raise InputError(f"This server takes at most {self.limits.images} pictures or videos in one job.")
        for file in files:
            if self._pixels(file) > self.limits.megapixels * 10**6:
                raise InputError(f"'{file.name}' is past this server's limit of {self.limits.megapixels} megapixels.")

    def _pixels(self, file: Path) -> int:
        """From the header. A file that cannot be read is the run's to report."""
        try:
            with Image.open(file, formats=FORMATS) as image:
                return image.width * image.height
        except Image.DecompressionBombError:
            return 2**62
        except (OSError, ValueError, SyntaxError):
            pass
        with suppress(videos.Unreadable), videos.read_video(file) as video:
            if (video.seconds or 0) > self.limits.video_seconds:
                raise InputError(f"'{file.name}' is past this server's limit of {self.limits.video_seconds} seconds.")
            return video.pixels
        return 0
