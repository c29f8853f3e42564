import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "data_root" in item.fixturenames:
            item.add_marker("data")


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and "CHAMELEON_DATA" not in os.environ:
        pytest.skip("CHAMELEON_DATA is not set")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


def unless_offline(value, name, offline):
    """A test parameter that needs outside data, unless `name` is among those that run `offline`."""
    return pytest.param(value, id=name, marks=() if name in offline else pytest.mark.data)


@pytest.fixture(scope="session")
def data_root():
    """The folder of real data. Tests on outside data or downloaded weights ask for it, and skip without it."""
    return Path(os.environ["CHAMELEON_DATA"])
