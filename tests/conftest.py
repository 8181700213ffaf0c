import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(params=["loop", "fused"])
def backend(request):
    return request.param


@pytest.fixture
def data_file():
    """Find a public data file in the folder named by TORCHPERC_DATA."""

    def find(name):
        path = Path(os.environ.get("TORCHPERC_DATA", "data"), name).resolve()
        if not path.exists():
            pytest.skip(f"set TORCHPERC_DATA to a folder that holds {name}")
        return path

    return find


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
