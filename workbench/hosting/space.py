"""A Hugging Face Space: its folder, and its upload."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from importlib.metadata import requires, version
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import yaml

from workbench import paths
from workbench.attacks.settings.serving import DeploySettings
from workbench.errors import InputError, first_line
from workbench.hosting.limits import Limits
from workbench.models import catalogue
from workbench.patches import patch_bytes, read_patch
from workbench.runs.folder import Run
from workbench.runs.history import open_any
from workbench.tables import listed

_TITLE = "Robustness Workbench"
_PRELOADED = ("smolvlm-single", "resnet50", "resnet18", "convnext-tiny", "vit-small")
_TORCH = {
    "cpu": ["--extra-index-url https://download.pytorch.org/whl/cpu"],
    "gpu": [],
    "zerogpu": ["torch==2.11.*", "torchvision==0.26.*", "spaces"],
}
_APP = '''"""The Space's entry point."""

import os
import sys

if __name__ == "__main__":
    if os.environ.get("SPACES_ZERO_GPU"):
        import spaces  # noqa: F401  It must come before anything that could start CUDA.

    from workbench.cli import main

    os.chdir(os.path.dirname(os.path.abspath(__file__)))
    sys.exit(main({arguments!r} + sys.argv[1:]))
'''
_ABOUT = "Test vision models against adversarial images"


def deploy(settings: DeploySettings) -> str:
    """Return a sentence that says where the Space now is."""
    if (folder := settings.dry_run) and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"'{folder}' already exists; choose a new or empty folder.")
    with tempfile.TemporaryDirectory() as scratch:
        _assemble(settings, Path(scratch))
        if folder:
            shutil.copytree(scratch, folder, dirs_exist_ok=True)
            return f"The Space is written to {folder}. Nothing was uploaded."
        return f"The Space is building at {_upload(settings, Path(scratch))}"


def _assemble(settings: DeploySettings, folder: Path) -> None:
    known, arguments = catalogue.CLASSIFIERS | catalogue.VLMS, ["ui", "--hosted"]
    models = listed(settings.models) if settings.models else list(_PRELOADED)
    if local := next((name for name in models if name not in known and paths.place(name)), None):
        raise InputError(f"'{local}' is on this machine only; push it to Hugging Face, and name it by its id.")
    arguments += ["--models", ",".join(models)]
    if settings.limits:
        (folder / "limits.yaml").write_text(yaml.safe_dump(Limits.read(settings.limits).model_dump()), encoding="utf-8")
        arguments += ["--limits", "limits.yaml"]
    skipped = shutil.ignore_patterns("__pycache__", "assets", "presets")
    for name, source in (("workbench", paths.PACKAGE), ("assets", paths.ASSETS), ("presets", paths.PRESETS)):
        shutil.copytree(source, folder / name, ignore=skipped)
    for place in listed(settings.include or ""):
        _include(Path(place).expanduser().absolute(), folder)
    arguments += ["--gallery", "gallery"] * (folder / "gallery").exists()
    repos = dict.fromkeys(known[name].repo if name in known else name for name in models)
    front = {
        "title": _TITLE,
        "short_description": _ABOUT,
        "sdk": "gradio",
        "sdk_version": version("gradio"),
        "python_version": "3.12",
        "app_file": "app.py",
        "license": "mit",
        "preload_from_hub": [_preload(repo) for repo in repos if "/" in repo],
    }
    needs = [need for need in requires("robustness-workbench") or () if "extra ==" not in need]
    files = {
        "README.md": f"---\n{yaml.safe_dump(front, sort_keys=False, width=999)}---\n\n# {_TITLE}\n\n{_ABOUT}. "
        "Use it on models that you own or may test.\n",
        "requirements.txt": "".join(f"{line}\n" for line in (*_TORCH[settings.family], *needs)),
        "app.py": _APP.format(arguments=arguments),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def _preload(repo: str) -> str:
    """A timm repository has its weights twice, so its files are named."""
    return f"{repo} config.json,model.safetensors" if repo.startswith("timm/") else repo


def _include(source: Path, space: Path) -> None:
    """A run joins the gallery, and a patch the bundled ones."""
    if source.is_file() or (source / "patch.png").exists():
        patch = read_patch(source)
        if patch.path.suffix.lower() != ".png":
            raise InputError(f"'{source.name}' is neither a run folder nor a patch's PNG.")
        next(_free(space / "assets" / "patches", patch.name.lower(), ".png")).write_bytes(_public(patch.path))
    if source.is_file():
        return
    opened = open_any(source)
    if not (opened.summary and opened.status != "interrupted" if isinstance(opened, Run) else opened.rows):
        raise InputError(f"'{source.name}' has no result yet; finish it first.")
    copy = shutil.copytree(source, next(_free(space / "gallery", source.name)), ignore=shutil.ignore_patterns(".*"))
    _forget_paths(Path(copy))


def _public(file: Path) -> bytes:
    """A patch, without the name of a model that lies on this machine."""
    patch = read_patch(file)
    if not any(Path(name).is_absolute() or paths.place(name) for name in listed(patch.model or "")):
        return file.read_bytes()
    return patch_bytes(patch.image, "", patch.target or "", patch.trained_on)


def _free(folder: Path, name: str, suffix: str = "") -> Iterator[Path]:
    names = (folder / f"{name}{f'-{number}' * (number > 1)}{suffix}" for number in range(1, 1000))
    return (path for path in names if not path.exists())


def _forget_paths(folder: Path) -> None:
    """A Space is public, and the folders on its owner's machine are not."""
    for file in folder.rglob("patch.png"):
        file.write_bytes(_public(file))
    parents = set()
    for file in (*folder.rglob("run.json"), *folder.glob("sweep.json")):
        stored = json.loads(file.read_bytes())
        models = [stored.get("model") or {}, *stored.get("other_models", ())]
        for value in (*stored.get("settings", {}).values(), *(model.get("source") for model in models)):
            parents |= {Path(word).parent for word in str(value).split(",") if Path(word).is_absolute()}
    texts = {f"{parent / '_'}"[:-1] for parent in parents if parent.name}
    spellings = {way for text in texts for way in (text, json.dumps(text, ensure_ascii=False)[1:-1])}
    known = re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))).encode())
    for file in folder.rglob("*"):
        if spellings and file.suffix in (".json", ".csv", ".html"):
            file.write_bytes(known.sub(b"", file.read_bytes()))


def _upload(settings: DeploySettings, folder: Path) -> str:
    api = hub.HfApi()
    space: dict[str, Any] = {"repo_id": settings.space, "repo_type": "space"}
    try:
        exists = api.repo_exists(settings.space, repo_type="space")
        if exists and "workbench/version.py" not in api.list_repo_files(settings.space, repo_type="space"):
            raise InputError(f"The Space {settings.space} holds something else; choose another name, or delete it.")
        if not exists:
            api.create_repo(
                **space,
                space_sdk="gradio",
                space_hardware=hub.SpaceHardware(settings.flavour),
                private=settings.private,
            )
        elif settings.private:
            api.update_repo_settings(settings.space, private=True, repo_type="space")
        stale = ["workbench/*", "assets/*", "presets/*", "gallery/*", "limits.yaml"]
        api.upload_folder(**space, folder_path=folder, commit_message=f"Deploy the {_TITLE}", delete_patterns=stale)
    except InputError:
        raise
    except Exception as error:
        hint = "Check the name and the hardware, and log in with `hf auth login`."
        raise InputError(f"The upload to {settings.space} failed ({first_line(error)}). {hint}") from error
    return f"{api.endpoint}/spaces/{settings.space}"
