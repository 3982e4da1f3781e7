import os
import pty
import subprocess

import pytest
import torch
from conftest import BIN, MNIST, SMALL, metrics, read_mnist, run, succeed

PNG = b"\x89PNG"


def digits(count):
    images = torch.frombuffer(bytearray(read_mnist("t10k-images")), dtype=torch.uint8)
    labels = torch.frombuffer(bytearray(read_mnist("t10k-labels")), dtype=torch.uint8)
    return images.view(-1, 784)[:count] / 255, labels[:count]


def test_the_defaults_reach_98_percent_in_a_model_that_python_runs(tmp_path):
    output = succeed("mnist", "train", "--data", MNIST, "--out", tmp_path)
    model = torch.jit.load(tmp_path / "model.pt")
    images, labels = digits(10_000)
    accuracy = (model(images).argmax(1) == labels).double().mean().item()
    assert accuracy >= 0.98
    assert accuracy == pytest.approx(metrics(tmp_path)["test_accuracy_after_fine_tuning"], abs=1e-4)

    weights = [p for name, p in model.named_parameters() if name.endswith("weight")]
    assert [tuple(w.shape) for w in weights] == [(256, 784), (128, 256), (10, 128)]
    for weight in weights:
        assert (weight @ weight.T - torch.eye(len(weight))).abs().max() < 5e-6
    assert "accuracy before fine-tuning" in output and "orthogonality error" in output
    assert "\r" not in output and "\x1b" not in output
    for name in ["filters.png", "reconstructions.png"]:
        assert (tmp_path / name).read_bytes().startswith(PNG)


@pytest.mark.parametrize(
    "options",
    [
        "--method none --activation tanh",
        "--paper --lr 0.03",
        "--method rbm-cd --k 2",
        "--method rbm-reba",
        "--method rbm-hybrid",
        "--method rbm-pcd",
        "--method sae",
        "--method plain",
        "--labels 200 --activation relu",
    ],
)
def test_every_method_learns_and_both_of_its_files_evaluate_alike(data, tmp_path, options):
    sizes = ["--layers", "64,48", "--epochs", "20"]
    succeed("mnist", "train", "--data", data, "--out", tmp_path, *sizes, *options.split())
    accuracy = metrics(tmp_path)["test_accuracy_after_fine_tuning"]
    assert accuracy > 0.7

    exported, saved = (
        succeed("mnist", "evaluate", "--data", data, "--model", tmp_path / name)
        for name in ["model.pt", "stack.pt"]
    )
    assert exported == saved
    confusion = torch.tensor(
        [[int(n) for n in row.split()[1:]] for row in saved.splitlines()[2:12]]
    )
    assert confusion.sum(1).tolist() == digits(500)[1].bincount().tolist()
    assert confusion.trace().item() == round(500 * accuracy)


def test_zero_epochs_skip_fine_tuning(data, tmp_path):
    output = succeed("mnist", "train", "--data", data, "--out", tmp_path, "--epochs", "0")
    assert "fine-tuning epoch" not in output
    assert metrics(tmp_path)["test_accuracy_before_fine_tuning"] > 0.7


def test_a_terminal_gets_progress_bars(data, tmp_path):
    ours, theirs = pty.openpty()
    command = [BIN / "mnist", "train", "--data", data, "--out", tmp_path, *SMALL]
    with subprocess.Popen(command, stdout=theirs) as process:
        shown = b""
        while b"wrote" not in shown and process.poll() is None:
            shown += os.read(ours, 4096)
    assert b"layer 1     [====" in shown


@pytest.mark.parametrize("method", ["rbm-cd", "lie"])
def test_autoencode_exports_both_halves_and_draws_a_map(data, tmp_path, method):
    options = ["--layers", "128,32,2", "--epochs", "30", "--method", method]
    succeed("mnist", "autoencode", "--data", data, "--out", tmp_path, *options)
    model = torch.jit.load(tmp_path / "model.pt")
    images, _ = digits(500)
    error = (model.decode(model.encode(images)) - images).square().sum(1).mean().item()
    assert error == pytest.approx(metrics(tmp_path)["test_squared_error"], rel=1e-4)
    assert error < metrics(tmp_path)["pca_squared_error"]
    assert (tmp_path / "map.png").read_bytes().startswith(PNG)


def test_sample_beats_independent_pixels(data, tmp_path):
    options = ["--hidden", "30", "--ais-steps", "1000"]
    succeed("mnist", "sample", "--data", data, "--out", tmp_path, *options)
    means = digits(500)[0].mean(0)
    independent = -torch.nn.functional.binary_cross_entropy(means, means, reduction="sum").item()
    assert independent + 20 < metrics(tmp_path)["test_log_likelihood"] < -80
    assert (tmp_path / "samples.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --layers 10,x", "--layers"),
        ("train --layers 0", "--layers"),
        ("train --method pca", "pca"),
        ("train --epochs -1", "--epochs"),
        ("train --seed -1", "--seed"),
        ("train --dropout 1", "--dropout"),
        ("train --lr nan", "--lr"),
        ("train --device tpu7", "--device tpu7"),
        ("train --method sae --paper", "--paper"),
        ("train --labels 3001", "3000 training images"),
        ("train --colour red", "--colour"),
        ("tran", "name a command"),
    ],
)
def test_a_bad_option_gets_one_line_and_writes_nothing(data, tmp_path, arguments, cause):
    result = run("mnist", *arguments.split(), "--data", data, "--out", tmp_path / "out")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and cause in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_bad_file_gets_one_line(data, tmp_path):
    (tmp_path / "model.pt").write_text("<html>")
    for arguments, cause in [
        (["train", "--data", tmp_path, "--out", tmp_path], "no file train-images"),
        (["train", "--data", data, "--out", tmp_path / "model.pt"], "cannot create --out"),
        (["evaluate", "--data", data, "--model", tmp_path / "model.pt"], "not a liestack"),
    ]:
        result = run("mnist", *arguments)
        assert result.returncode == 1
        assert result.stderr.count("\n") == 1 and cause in result.stderr


@pytest.mark.parametrize("method", ["rbm-cd", "lie"])
def test_a_small_table_as_images_is_still_learnt_after_fine_tuning(method, tmp_path, write_idx):
    wine = pytest.importorskip("sklearn.datasets").load_wine()
    pixels = torch.from_numpy(255 * wine.data / wine.data.max(0)).unsqueeze(1)
    for prefix, rows in [
        ("train", torch.arange(178) % 3 > 0),
        ("t10k", torch.arange(178) % 3 == 0),
    ]:
        write_idx(tmp_path / f"{prefix}-images-idx3-ubyte", pixels[rows])
        write_idx(tmp_path / f"{prefix}-labels-idx1-ubyte", torch.from_numpy(wine.target)[rows])
    succeed("mnist", "train", "--data", tmp_path, "--out", tmp_path / "out", "--method", method)
    assert metrics(tmp_path / "out")["test_accuracy_after_fine_tuning"] > 0.93
