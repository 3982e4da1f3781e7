"""What the mnist program reads: numbers, options and folders of data."""

import pytest
import torch
from conftest import metrics, run, succeed

QUICK = ["--layers", "8", "--epochs", "1"]


def write_set(folder, write_idx, prefix="", test="t10k", ending="", first_class=0, table=False):
    """Three classes of 4×4 images, each with its own bright row."""
    folder.mkdir(parents=True, exist_ok=True)
    for part, count in [("train", 600), (test, 30)]:
        classes = torch.arange(count) % 3
        images = 200 * (torch.arange(4)[:, None] == classes[:, None, None]) + torch.arange(4)
        write_idx(folder / f"{prefix}{part}-images-idx3-ubyte{ending}", images)
        labels = classes + first_class
        if table:
            rows = torch.cat([labels[:, None], torch.full((count, 7), 70_000)], 1)
            write_idx(folder / f"{prefix}{part}-labels-idx2-int{ending}", rows, kind=12)
        else:
            write_idx(folder / f"{prefix}{part}-labels-idx1-ubyte{ending}", labels)


@pytest.mark.parametrize(
    ("place", "form"),
    [
        ("gzip", {"prefix": "emnist-letters-", "test": "test", "ending": ".gz", "first_class": 1}),
        (".", {"prefix": "qmnist-", "test": "test", "ending": ".gz", "table": True}),
        ("MNIST/raw", {}),
        ("QMNIST/raw", {"prefix": "qmnist-", "test": "test", "table": True}),
    ],
)
def test_a_data_set_trains_as_it_is_downloaded(tmp_path, write_idx, place, form):
    write_set(tmp_path / "data" / place, write_idx, **form)
    data = ["--data", tmp_path / "data"]
    succeed("mnist", "train", *data, "--out", tmp_path / "out", "--layers", "8")
    assert metrics(tmp_path / "out")["test_accuracy_after_fine_tuning"] == 1
    assert "100.00%" in succeed("mnist", "evaluate", *data, "--model", tmp_path / "out/model.pt")


def test_a_file_in_a_folder_of_its_own_name_is_found(tmp_path, write_idx):
    write_set(tmp_path / "flat", write_idx)
    for file in (tmp_path / "flat").iterdir():
        (tmp_path / "data" / file.name).mkdir(parents=True)
        file.rename(tmp_path / "data" / file.name / file.name.replace("-idx", ".idx"))
    succeed("mnist", "train", "--data", tmp_path / "data", "--out", tmp_path / "out", *QUICK)


def test_several_sets_are_listed_and_one_can_be_chosen(tmp_path, write_idx):
    data = tmp_path / "data"
    write_set(data / "MNIST/raw", write_idx)
    write_set(data / "MNIST/raw", write_idx, ending=".gz")
    write_set(data / "EMNIST/raw", write_idx, "emnist-digits-", "test")
    write_set(data / "EMNIST/raw", write_idx, "emnist-letters-", "test", first_class=5)
    command = ["train", "--data", data, "--out", tmp_path / "out", "--overwrite", *QUICK]
    listed = "EMNIST/raw/emnist-digits, EMNIST/raw/emnist-letters, MNIST/raw"
    assert f"several data sets ({listed})" in run("mnist", *command).stderr
    assert f"no --set kanji, but {listed}" in run("mnist", *command, "--set", "kanji").stderr
    for name, classes in [("MNIST", 3), ("emnist-letters", 8)]:
        succeed("mnist", *command, "--set", name)
        assert len(torch.load(tmp_path / "out/stack.pt")["tensors"]["1.bias"]) == classes


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--seed 010 --layers 0100,08", {"seed": 10, "layers": [100, 8]}),
        ("--seed 08 --layers 20, 10 5", {"seed": 8, "layers": [20, 10, 5]}),
        ("--batch 1e3 --lr .5E-2 --seed +3", {"batch": 1000, "lr": 0.005, "seed": 3}),
        ("--seed 9007199254740993", {"seed": 2**53 + 1}),
    ],
)
def test_numbers_are_decimal(data, tmp_path, options, settings):
    quick = ["--epochs", "1", "--pretrain-epochs", "0"]
    succeed("mnist", "train", "--data", data, "--out", tmp_path, *quick, *options.split())
    assert settings.items() <= metrics(tmp_path)["settings"].items()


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
        ("train --method plain --radius 1", "--radius has no effect"),
        ("train --recipe certified --margin 1", "takes the place of --margin"),
        ("train --lr 0,001", "--lr 0,001 has a comma"),
        ("train --labels 1,000", "comma"),
        ("train --labels 1.000", "thousands"),
        ("train --layers 1,024", "comma between thousands"),
        ("train --layers 10,", "--layers"),
        ("sample --hidden 1,000", "comma"),
        ("train --seed 0x10", "whole number"),
        ("train --epochs 2.5", "whole number"),
        ("train --dropout 10%", "--dropout"),
        ("train --method none --pretrain-epochs 2", "--pretrain-epochs has no effect"),
        ("train --method plain --pretrain-lr 0.1", "--pretrain-lr has no effect"),
        ("train --k 1", "--k has no effect with --method lie"),
        ("train --weight-decay 0.1", "--weight-decay has no effect"),
        ("train --method sae --activation sigmoid", "--activation has no effect"),
        ("train --recipe best-lie --method sae", "the recipe has maxmin"),
        ("autoencode --method lie --layers 5 --activation tanh", "--activation has no effect"),
    ],
)
def test_a_bad_doubtful_or_idle_option_gets_one_line_and_writes_nothing(
    data, tmp_path, arguments, cause
):
    result = run("mnist", *arguments.split(), "--data", data, "--out", tmp_path / "out")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and cause in result.stderr
    assert not (tmp_path / "out").exists()
