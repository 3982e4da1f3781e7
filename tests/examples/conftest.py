"""Runs the example programs as a user would. CTest sets LIESTACK_BIN and LIESTACK_MNIST."""

import gzip
import json
import os
import struct
import subprocess
from pathlib import Path

import pytest
import torch

# PyTorch 2.16 has TorchScript's loader only under this name.
torch.jit.load = torch.jit._serialization.load

BIN = Path(os.environ["LIESTACK_BIN"])
MNIST = Path(os.environ["LIESTACK_MNIST"])
SMALL = ["--layers", "32,16", "--pretrain-epochs", "2", "--epochs", "3"]


# tests/steadiness sets it, to show that no test rests on a lucky draw.
SEED = os.environ.get("LIESTACK_TEST_SEED")


def run(program, *arguments, **options):
    if SEED and (BIN / f"reseeded_{program}").exists():
        program = f"reseeded_{program}"
    if SEED and program == "mnist" and arguments[0] in ["train", "autoencode", "sample"]:
        arguments = [*arguments, "--seed", SEED]
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=800, **options)


def succeed(program, *arguments):
    result = run(program, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def read_mnist(stem):
    path = next(p for p in MNIST.glob(f"{stem}?idx?-ubyte*") if p.suffix != ".rejected")
    data = path.read_bytes()
    data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
    return data[16 if "images" in stem else 8 :]


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """The first 3,000 training and 500 test digits of MNIST."""
    folder = tmp_path_factory.mktemp("data")
    for prefix, count in [("train", 3000), ("t10k", 500)]:
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 0x803, count, 28, 28) + read_mnist(f"{prefix}-images")[: count * 784]
        )
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 0x801, count) + read_mnist(f"{prefix}-labels")[:count]
        )
    return folder


@pytest.fixture
def write_idx():
    """Writes a tensor as an IDX file of bytes, or of the kind 12: 32-bit integers."""

    def write(path, tensor, kind=8):
        content = struct.pack(f">HBB{tensor.dim()}I", 0, kind, tensor.dim(), *tensor.shape)
        content += tensor.numpy().astype("u1" if kind == 8 else ">i4").tobytes()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)

    return write
