import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TOOLS

pytestmark = pytest.mark.needs_build

CHECKOUT = Path(__file__).parents[2]
TRAINING = """
import liestack, liestack.sklearn, torch
model = torch.nn.Linear(5, 3)
liestack.make_orthogonal(model)
model(torch.randn(2, 5)).sum().backward()
liestack.StiefelAdamW(model.parameters()).step()
print(liestack.__file__, liestack.orthogonality_error(model.weight) < 1e-6)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has installed a wheel of the checkout."""
    folder = tmp_path_factory.mktemp("package")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    launcher = [sys.executable, Path(__file__).with_name("reuse_object.py"), TOOLS.parents[1]]
    compiler = {
        "CXX": os.environ["LIESTACK_CXX"],
        "CMAKE_CXX_COMPILER_LAUNCHER": ";".join(map(str, launcher)),
    }
    build = ["wheel", "--no-build-isolation", "--no-deps", "-w", folder, CHECKOUT]
    subprocess.run([*pip, *build], check=True, env=os.environ | compiler)
    install = ["install", "--no-index", "--no-deps", "--target", folder / "site"]
    subprocess.run([*pip, *install, *folder.glob("*.whl")], check=True)
    return folder / "site"


def run_with(site, code):
    environment = os.environ | {"PYTHONPATH": str(site)}
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=site.parent,
        env=environment,
        capture_output=True,
        text=True,
    )


def test_the_wheel_is_typed_and_trains_outside_the_checkout(site):
    result = run_with(site, TRAINING)
    assert result.stdout == f"{site / 'liestack/__init__.py'} True\n", result.stderr
    assert (site / "liestack/py.typed").exists() and (site / "liestack/_core.pyi").exists()


def test_another_pytorch_is_a_clear_error(site):
    result = run_with(site, "import torch; torch.__version__ = '2.0.1'; import liestack")
    assert "but this is 2.0.1. Build it again" in result.stderr
