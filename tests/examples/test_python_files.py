"""Checkpoints between C++ and Python."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from conftest import SMALL, run, succeed

RELEASES = Path(__file__).parents[1] / "io"


def test_the_safe_loader_opens_stacks_and_weights(data, tmp_path):
    succeed("mnist", "train", "--data", data, "--out", tmp_path / "a", *SMALL)
    stack = torch.load(tmp_path / "a/stack.pt", weights_only=True)
    assert stack["text"]["kind"] == "classifier"
    assert torch.equal(
        stack["tensors"]["0.weight"], torch.jit.load(tmp_path / "a/model.pt").layer0_weight
    )
    options = ["--hidden", "5", "--epochs", "1", "--ais-steps", "5"]
    succeed("mnist", "sample", "--data", data, "--out", tmp_path / "b", *options)
    assert torch.load(tmp_path / "b/rbm.pt", weights_only=True)["tensors"]["weight"].shape == (
        5,
        784,
    )


def test_a_state_dict_loads_as_the_error_advises(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    model(torch.randn(9, 3))
    files = [tmp_path / "python.pt", tmp_path / "cpp.pt"]
    torch.save(model.state_dict(), files[0])
    assert "is a Python state_dict" in run("test_tools", "copy_weights", *files).stderr
    torch.save(model, files[0])
    assert "holds Python objects" in run("test_tools", "copy_weights", *files).stderr

    torch.save(dict(model.state_dict()), files[0])
    succeed("test_tools", "copy_weights", *files)
    torch.testing.assert_close(
        torch.load(files[1], weights_only=True)["tensors"], dict(model.state_dict()), rtol=0, atol=0
    )


def test_a_file_without_checksums_loads(tmp_path):
    weights = dict(torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)).state_dict())
    files = [tmp_path / "python.pt", tmp_path / "cpp.pt"]
    if not hasattr(torch.serialization, "set_crc32_options"):
        pytest.skip("this PyTorch always writes checksums")
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(weights, files[0])
    finally:
        torch.serialization.set_crc32_options(True)
    succeed("test_tools", "copy_weights", *files)
    torch.testing.assert_close(torch.load(files[1])["tensors"], weights, rtol=0, atol=0)
    assert "set_crc32_options(True)" in run("test_tools", "check_intact", files[0]).stderr
    succeed("test_tools", "check_intact", files[1])


@pytest.mark.parametrize("version", ["version1", "version2"])
def test_a_run_that_a_release_left_unfinished_resumes(version, tmp_path, write_idx):
    for prefix, count in [("train", 120), ("t10k", 30)]:
        i, j = torch.arange(count)[:, None], torch.arange(16)
        images = 200 * (j % 3 == i % 3) + (7 * i + 13 * j) % 50
        write_idx(tmp_path / f"{prefix}-images-idx3-ubyte", images.view(-1, 4, 4))
        write_idx(tmp_path / f"{prefix}-labels-idx1-ubyte", i[:, 0] % 3)
    shutil.copytree(RELEASES / version / "mnist-checkpoints", tmp_path / "out/checkpoints")
    command = [
        "train",
        "--data",
        tmp_path,
        "--out",
        tmp_path / "out",
        "--resume",
        "--layers",
        "8,4",
    ]
    assert "has epochs 300, not 301" in run("mnist", *command, "--epochs", "301").stderr
    output = succeed("mnist", *command, "--epochs", "300")
    assert "epoch 100/300" not in output and "epoch 300/300" in output
    plans = json.loads((tmp_path / "out/metrics.json").read_text())["plans"]
    assert (plans[-1]["stage"], plans[-1]["epochs"]) == ("fine-tuning", 300)
    assert "is finished" in succeed("mnist", *command, "--epochs", "300")
    torch.testing.assert_close(
        torch.load(tmp_path / "out/stack.pt")["tensors"],
        torch.load(RELEASES / version / "mnist-resumed.pt", weights_only=False)["tensors"],
        rtol=0,
        atol=1e-3,
    )
