"""What liestack writes, in Python. ExportedModel in shapes_test.cpp leaves the files for it."""

import re
from pathlib import Path

import pytest
import torch
from conftest import BIN

TESTS = Path(__file__).parents[1]
MODELS = re.findall(r'^      \{"(\w+)",', (TESTS / "io/export/models.cpp").read_text(), re.M)

# docs/export.md names these.
NOT_TO_ONNX = {"packed_lstm", "stack_autoencoder_bfloat16"}


@pytest.fixture(scope="module")
def folder():
    path = BIN.parent / "tests/exported"
    assert {file.stem for file in path.glob("*.calls")} == set(MODELS)
    return path


def flat(value):
    if isinstance(value, torch.Tensor):
        return [value]
    return [tensor for part in value for tensor in flat(part)]


@pytest.mark.parametrize("name", MODELS)
def test_python_gives_the_outputs_of_cpp_at_other_sizes(folder, name):
    model = torch.jit.load(folder / f"{name}.pt")
    for arguments, expected in torch.load(folder / f"{name}.calls"):
        torch.testing.assert_close(flat(model(*arguments)), list(expected), rtol=0, atol=1e-5)


def test_python_refuses_a_shape_by_name(folder):
    with pytest.raises(torch.jit.Error, match="dimension 1 of input 0 must be 3, got 4"):
        torch.jit.load(folder / "time_loop.pt")(torch.zeros(2, 4, 6))
    with pytest.raises(
        torch.jit.Error, match="dimension 1 of input 0 must be from 1 to 40, got 41"
    ):
        torch.jit.load(folder / "language_model.pt")(torch.zeros(2, 41, dtype=torch.long))
    with pytest.raises(torch.jit.Error, match=r"got 1048577\. .*trust_up_to\(0, 0, size\)"):
        torch.jit.load(folder / "flattening.pt")(torch.empty(1048577, 3, 4))


@pytest.mark.parametrize("name", sorted(set(MODELS) - NOT_TO_ONNX))
def test_the_documented_way_to_onnx_works_at_other_sizes(folder, name, tmp_path, monkeypatch):
    runtime = pytest.importorskip("onnxruntime", reason=".ci/run runs it with ONNX installed")
    calls = torch.load(folder / f"{name}.calls")
    page = (TESTS.parent / "docs/export.md").read_text()
    recipe = re.search(r"```python\n([^`]*torch\.onnx\.export[^`]*)```", page)[1]
    monkeypatch.chdir(tmp_path)
    Path("model.pt").symlink_to(folder / f"{name}.pt")
    exec(re.sub(r"example = .*", "", recipe), {"example": calls[3][0]})

    session = runtime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    for arguments, expected in calls:
        feed = {f"input{i}": tensor.numpy() for i, tensor in enumerate(flat(arguments))}
        actual = [torch.from_numpy(output) for output in session.run(None, feed)]
        torch.testing.assert_close(actual, list(expected), rtol=0, atol=1e-4)
