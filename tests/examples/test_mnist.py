import os
import pty
import re
import subprocess
from xml.etree import ElementTree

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
        "--method none --activation tanh --retraction polar",
        "--paper --lr 0.03",
        "--method rbm-cd --k 2",
        "--method rbm-reba",
        "--method rbm-hybrid",
        "--method rbm-pcd",
        "--method sae",
        "--method plain",
        "--labels 400 --activation relu",
    ],
)
def test_every_method_learns_and_both_of_its_files_evaluate_alike(data, tmp_path, options):
    sizes = ["--layers", "64,48", "--epochs", "20"]
    succeed("mnist", "train", "--data", data, "--out", tmp_path, *sizes, *options.split())
    accuracy = metrics(tmp_path)["test_accuracy_after_fine_tuning"]
    assert accuracy > 0.7
    assert ("polar" in options) == ("polar" in str(metrics(tmp_path)["plans"]))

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


def test_a_terminal_gets_one_line_for_each_stage(data, tmp_path):
    ours, theirs = pty.openpty()
    command = [BIN / "mnist", "train", "--data", data, "--out", tmp_path, *SMALL]
    with subprocess.Popen(command, stdout=theirs) as process:
        shown = b""
        while b"wrote" not in shown and process.poll() is None:
            shown += os.read(ours, 4096)
    assert b"50%\x1b[K\rlayer 1     epoch 2/2" in shown and b"100%\x1b[K\r\n" in shown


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


def test_certify_plots_a_proof_that_the_search_cannot_break(data, tmp_path):
    def train(name, *options):
        succeed("mnist", "train", "--data", data, "--out", tmp_path / name, *options)
        return tmp_path / name / "stack.pt"

    sizes = ["--layers", "32,48", "--epochs", "15", "--batch", "100"]
    stacks = train("<a & b>", "--recipe", "certified", *sizes), train("free", *SMALL)
    command = ["certify", "--data", data, "--out", tmp_path, "--model", *stacks]
    output = succeed("mnist", *command)
    assert "free has no certificate" in output
    texts = {text.text for text in ElementTree.parse(tmp_path / "robustness.svg").iter()}
    assert {"<a & b>, proven", "<a & b>, searched", "free, searched"} <= texts
    assert "pass --overwrite" in run("mnist", *command).stderr
    exported = tmp_path / "free/model.pt"
    assert "takes the stack.pt" in run("mnist", *command, exported, "--overwrite").stderr

    # The same bound, from the exported file alone.
    model = torch.jit.load(tmp_path / "<a & b>/model.pt")
    *hidden, head = [p for name, p in model.named_parameters() if name.endswith("weight")]
    assert all((torch.linalg.svdvals(weight) - 1).abs().max() < 1e-5 for weight in hidden)
    images, labels = digits(500)
    logits, labels = model(images), labels.long()
    radii = (logits.gather(1, labels[:, None]) - logits) / torch.cdist(head, head)[labels]
    radii = radii.scatter(1, labels[:, None], torch.inf).amin(1)
    reported = metrics(tmp_path / "<a & b>")["test_certified_accuracy"]
    # Rounding is allowed 7 n u |x| in the first layer, which is under 0.01 for any image.
    assert 25 < (radii >= 1.59).sum() <= round(500 * reported) <= (radii >= 1.58).sum()
    proven, searched = map(float, re.findall(r"b>, \w+:.* (\S+)% at 1.58", output))
    assert 100 * reported == pytest.approx(proven) and proven <= searched < 90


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
