import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def data_root():
    """The folder of real data. Tests on outside data or downloaded weights ask for it, and skip without it."""
    if "CHAMELEON_DATA" not in os.environ:
        pytest.skip("CHAMELEON_DATA is not set")
    return Path(os.environ["CHAMELEON_DATA"])
