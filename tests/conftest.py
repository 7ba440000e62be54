import os

import pytest
from hypothesis import settings

from workbench.models.device import Hardware
from workbench.models.loading import load_classifier, load_vlm, wait_for

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _runs_folder(tmp_path_factory):
    os.environ["WORKBENCH_RUNS"] = str(tmp_path_factory.mktemp("runs"))


@pytest.fixture(scope="session")
def cpu():
    return Hardware.choose("cpu", "fp32")


@pytest.fixture(scope="session")
def classifier(cpu):
    return lambda name: wait_for(load_classifier(name, cpu))


@pytest.fixture(scope="session")
def vlm(cpu):
    return lambda name: wait_for(load_vlm(name, cpu))
