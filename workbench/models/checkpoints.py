"""From a model's name to a folder of weights on this machine."""

import hashlib
import json
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils import validate_repo_id

from workbench.errors import InputError, did_you_mean, first_line
from workbench.events import Status
from workbench.models.catalogue import Entry
from workbench.models.downloads import watched
from workbench.models.identity import Identity, Library

# Settings and vocabularies only: a repository's Python files are never fetched, let alone run.
_SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
_SUBFOLDERS = "[!q]*/*"  # All but InstructBLIP's qformer_tokenizer.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class Checkpoint:
    source: str
    """The Hugging Face id, or the folder's path."""
    folder: Path
    """Or the one file of a YOLO model."""
    revision: str | None = None
    processor: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / "config.json").read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"'{self.source}' is not a model: it has no readable config.json.") from error

    def identity(self, library: Library, **more: Any) -> Identity:
        digest = hashlib.sha256()
        for path in [] if self.revision else self.weight_files():
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return Identity(
            library=library,
            source=self.source,
            revision=self.revision,
            sha256=None if self.revision else digest.hexdigest(),
            processor=self.processor,
            **more,
        )

    def weight_files(self) -> list[Path]:
        if self.folder.is_file():
            return [self.folder]
        return next(filter(None, (sorted(self.folder.glob(pattern)) for pattern in _WEIGHTS)), [])


def locate(
    name: str, catalogue: Mapping[str, Entry], check_size: Callable[[float], object] | None = None
) -> Generator[Status, None, Checkpoint]:
    """Find a short name, folder, timm name or Hugging Face id, downloading it if need be.

    Before a download, `check_size` is given the number of parameters, and may refuse.
    """
    entry = catalogue.get(name.lower())
    folder = Path(name).expanduser()
    if not entry and folder.is_dir():
        return Checkpoint(str(folder.resolve()), folder.resolve())
    if not entry and folder.is_file():
        raise InputError(f"'{folder.name}' is a file; if it holds a state dict, name its architecture with --arch.")
    repo = entry.repo if entry else _repository(name, catalogue)
    if not (snapshot := _cached(repo)):
        if check_size:
            check_size(_parameters(repo, catalogue))
        snapshot = yield from _download(repo, catalogue)
    return Checkpoint(repo, snapshot, snapshot.name, entry.processor if entry else {})


def _repository(name: str, catalogue: Mapping[str, Entry]) -> str:
    if "/" in name or "\\" in name:
        try:
            validate_repo_id(name)
        except hub_errors.HFValidationError:
            raise InputError(f"'{name}' is neither a model's folder nor a Hugging Face id.") from None
        return name
    import timm

    known = timm.list_pretrained()
    architectures = {full.partition(".")[0] for full in known}
    if name not in known and name not in architectures:
        raise InputError(f"There is no model '{name}'{did_you_mean(name, [*catalogue, *architectures, *known])}")
    weights: Any = timm.get_pretrained_cfg(name)
    return f"timm/{weights.architecture}.{weights.tag}"


def _parameters(repo: str, catalogue: Mapping[str, Entry]) -> float:
    if known := next((entry for entry in catalogue.values() if entry.repo == repo), None):
        return known.parameters
    try:
        weights = hub.model_info(repo, timeout=10).safetensors
    except Exception:  # The download will say what is wrong.
        return 0
    return weights.total if weights else 0


def _patterns(weights: str) -> dict[str, Any]:
    return {"allow_patterns": [*_SMALL_FILES, weights], "ignore_patterns": [_SUBFOLDERS]}


def _cached(repo: str) -> Path | None:
    for weights in _WEIGHTS:
        try:
            folder = Path(hub.snapshot_download(repo, local_files_only=True, **_patterns(weights)))
        except (hub_errors.LocalEntryNotFoundError, OSError):
            continue
        if any(folder.glob(weights)) and _is_whole(folder):
            return folder
    return None


def _is_whole(folder: Path) -> bool:
    """Other programs fetch only what they need, and a download may have been cut off between shards."""
    if not (folder / "config.json").exists():
        return False
    config = Checkpoint(str(folder), folder).config
    shards = (json.loads(index.read_bytes())["weight_map"].values() for index in folder.glob("*.index.json"))
    if (sets := [all((folder / name).exists() for name in names) for names in shards]) and not any(sets):
        return False
    has_processor = "architecture" in config or any(folder.glob("*processor_config.json"))
    return has_processor and ("text_config" not in config or (folder / "tokenizer_config.json").exists())


def _download(repo: str, catalogue: Mapping[str, Entry]) -> Generator[Status, None, Path]:
    known = {entry.repo for entry in catalogue.values()}
    near = "." if repo in known else did_you_mean(repo, known)

    def fetch(bar: Any) -> Path:
        for weights in _WEIGHTS:
            folder = Path(hub.snapshot_download(repo, tqdm_class=bar, **_patterns(weights)))
            if any(folder.glob(weights)):
                break
        return folder

    try:
        return (yield from watched(f"Downloading {repo}", fetch))
    except hub_errors.GatedRepoError as error:
        raise InputError(f"'{repo}' is gated: accept its terms on Hugging Face and run `hf auth login`.") from error
    except hub_errors.RepositoryNotFoundError as error:
        raise InputError(f"There is no folder or Hugging Face model '{repo}'{near}") from error
    except Exception as error:
        cause = first_line(error.__cause__ or error)
        raise InputError(f"The download of '{repo}' failed ({cause}){near}") from error
