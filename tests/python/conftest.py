"""The Python package as its users call it. CTest puts the built one on PYTHONPATH."""

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
