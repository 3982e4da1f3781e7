import re
from pathlib import Path

import pytest
import torch
from conftest import succeed


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("export")
    succeed("export_fixtures", path)
    return path


@pytest.mark.parametrize("batch", [1, 7, 50])
def test_python_gives_the_outputs_of_cpp(folder, batch):
    rows, logits, codes, images, maps = (t[:batch] for t in torch.load(folder / "expected.pt"))
    stack, traced = (torch.jit.load(folder / name).eval() for name in ["stack.pt", "traced.pt"])
    for actual, expected in [
        (stack(rows), logits),
        (stack.encode(rows), codes),
        (traced(images), maps),
    ]:
        torch.testing.assert_close(actual, expected, rtol=0, atol=1e-5)


def test_the_documented_way_to_onnx_works(folder, monkeypatch):
    reference = pytest.importorskip("onnx.reference", reason=".ci/run runs it with ONNX installed")
    rows, logits, _, images, maps = torch.load(folder / "expected.pt")
    page = (Path(__file__).parents[2] / "docs" / "files.md").read_text()
    recipe = re.search(r"```python\n([^`]*torch\.onnx\.export[^`]*)```", page)[1]
    monkeypatch.chdir(folder)
    for name, inputs, expected in [("stack.pt", rows, logits), ("traced.pt", images, maps)]:
        Path("model.pt").write_bytes(Path(name).read_bytes())
        exec(recipe.replace("torch.rand(1, 784)", "inputs[:1]"), {"inputs": inputs})
        (actual,) = reference.ReferenceEvaluator("model.onnx").run(None, {"x": inputs.numpy()})
        torch.testing.assert_close(torch.from_numpy(actual), expected, rtol=0, atol=1e-5)
