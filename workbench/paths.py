"""Where the bundled files lie, and where runs go."""

import os
from pathlib import Path

from platformdirs import user_cache_path, user_data_path

PACKAGE = Path(__file__).parent
# A wheel carries these folders inside the package; a checkout has them beside it.
_ROOT = PACKAGE if (PACKAGE / "assets").is_dir() else PACKAGE.parent

PRESETS = _ROOT / "presets"
STUDIES = PRESETS / "studies"
ASSETS = _ROOT / "assets"
PHOTOS = ASSETS / "photos"
PATCHES = ASSETS / "patches"
PROMPTS = ASSETS / "prompts"


def place(text: str, beside: Path = Path()) -> Path | None:
    """The file or folder that a text names, if it names one. It may as well be a name or a long list."""
    path = beside / os.path.expanduser(text)  # noqa: PTH111
    return path if text and os.path.exists(path) else None  # noqa: PTH110


def data_folder(name: str) -> Path:
    """A place for what the user would miss."""
    return Path(os.environ.get("WORKBENCH_DATA") or user_data_path("robustness-workbench")).absolute() / name


def runs_folder() -> Path:
    return Path(os.environ.get("WORKBENCH_RUNS") or data_folder("runs")).absolute()


def cache_folder(name: str) -> Path:
    """A place for what can be fetched or computed again."""
    return Path(os.environ.get("WORKBENCH_CACHE") or user_cache_path("robustness-workbench")) / name
