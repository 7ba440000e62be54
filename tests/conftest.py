import functools
import os
from collections import OrderedDict

import pytest
import torch
from hypothesis import settings

from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, load_vlm, wait_for

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
    torch.set_num_threads(max(1, torch.get_num_threads() // int(workers)))
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share their fixtures, and the browser's all share one server."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("browser" if item.path.parent.name == "browser" else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def _runs_folder(tmp_path_factory):
    os.environ["WORKBENCH_RUNS"] = str(tmp_path_factory.mktemp("runs"))
    os.environ["WORKBENCH_DATA"] = str(tmp_path_factory.mktemp("data"))
    os.environ["WORKBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def cpu():
    return Hardware.choose("cpu", "fp32")


@pytest.fixture(scope="session")
def classifier(cpu):
    return lambda name: wait_for(load_classifier(name, cpu))


@pytest.fixture(scope="session")
def vlm(cpu):
    return lambda name: wait_for(load_vlm(name, cpu))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From a family's name to the folder of a tiny checkpoint."""
    import tiny_vlms

    return functools.cache(lambda family: tiny_vlms.save(family, tmp_path_factory.mktemp(family)))


@pytest.fixture
def as_large(monkeypatch):
    """Every VLM is held as a large one is, in a cache that no other test gets."""
    monkeypatch.setattr("workbench.models.memory._LARGE", 0)
    monkeypatch.setattr("workbench.models.loading._cache", OrderedDict())


@pytest.fixture(scope="session")
def few_prompts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")
    sets = {
        "train": "What is it?\nName the thing.",
        "validation": "Where is it?",
        "test": "Why <i>so?\nWho is there now?",
    }
    for name, text in sets.items():
        (folder / f"{name}.txt").write_text(text)
    return {f"{name}_prompts": folder / f"{name}.txt" for name in sets}
