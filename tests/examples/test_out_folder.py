"""The mnist program never deletes what it did not write."""

import pytest
from conftest import SMALL, metrics, run, succeed


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--resume"]])
@pytest.mark.parametrize("name", ["head.pt", "run.json"])
def test_a_users_file_under_a_checkpoints_name_is_refused(data, tmp_path, name, flags):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints" / name).write_text('{"mine": true}')
    before = contents(tmp_path)
    result = run("mnist", "train", "--data", data, "--out", tmp_path, *SMALL, *flags)
    assert result.returncode == 1 and f'{name}" is not from a run of mnist' in result.stderr
    assert contents(tmp_path) == before


def test_overwriting_removes_only_the_earlier_runs_own_files(data, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    out = tmp_path / "out"
    out.mkdir()
    (out / "checkpoints").symlink_to(tmp_path / "elsewhere")
    mine = [out / "map.png", out / "checkpoints/head.pt.mine.partial"]
    for path in mine:
        path.write_text("mine")
    places = ["--data", data, "--out", out, "--overwrite"]
    succeed("mnist", "sample", *places, "--hidden", "5", "--epochs", "1", "--ais-steps", "5")
    mine.append(out / "samples.png")
    mine[-1].write_text("mine")
    succeed("mnist", "train", *places, *SMALL)
    assert all(path.read_text() == "mine" for path in mine)
    assert not (out / "rbm.pt").exists()


def test_a_run_that_diverges_leaves_the_earlier_model(data, tmp_path):
    command = ["autoencode", "--data", data, "--out", tmp_path, *SMALL]
    succeed("mnist", *command)
    before = contents(tmp_path)
    result = run("mnist", *command, "--overwrite", "--pretrain-lr", "1e5")
    assert result.returncode == 1 and "diverged" in result.stderr
    assert before.items() <= contents(tmp_path).items()
    assert "is finished" in succeed("mnist", *command, "--resume")

    succeed("mnist", *command, "--overwrite", "--seed", "1")
    assert metrics(tmp_path)["settings"]["seed"] == 1
    assert not (tmp_path / "checkpoints").exists()
