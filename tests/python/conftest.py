"""The Python package as its users call it. CTest puts the built one on PYTHONPATH."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

# PyTorch 2.16 has TorchScript's loader only under this name.
torch.jit.load = torch.jit._serialization.load

TOOLS = Path(os.environ.get("LIESTACK_BIN", Path(__file__).parents[2] / "build/bin")) / "test_tools"

# tests/steadiness sets others, to show that no test rests on a lucky draw.
SEED = 1000 * int(os.environ.get("LIESTACK_TEST_SEED", 0))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(SEED)
    np.random.seed(SEED)
