import os
import random
import signal
import socket
import subprocess
import sys
import time

import pytest
import torch
from conftest import BIN, SMALL, run, succeed

LONGER = ["--layers", "48,24", "--pretrain-epochs", "20", "--epochs", "40", "--dropout", "0.1"]
needs_gloo = pytest.mark.skipif(not os.environ.get("LIESTACK_GLOO"), reason="built without Gloo")


def start(*arguments, **environment):
    return subprocess.Popen(
        [BIN / "mnist", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def wait_for(process, text):
    assert any(text in line for line in process.stdout), process.stderr.read()


def largest_difference(folder, other):
    ours, theirs = (torch.load(f / "stack.pt")["tensors"] for f in (folder, other))
    assert ours.keys() == theirs.keys()
    return max((ours[name] - theirs[name]).abs().max().item() for name in ours)


@pytest.mark.parametrize("method", ["lie", "rbm-pcd"])
def test_a_run_killed_in_every_stage_ends_bit_equal(data, tmp_path, method):
    command = ["train", "--data", data, "--method", method, *LONGER, "--out"]
    succeed("mnist", *command, tmp_path / "unbroken")
    delays = random.Random(0)
    for stage, number in [
        ("layer 1", signal.SIGKILL),
        ("layer 1", signal.SIGINT),
        ("layer 2", signal.SIGKILL),
        ("head", signal.SIGKILL),
        ("fine-tuning epoch", signal.SIGINT),
        ("fine-tuning epoch", signal.SIGKILL),
    ]:
        with start(*command, tmp_path / "broken", "--resume") as process:
            wait_for(process, stage)
            time.sleep(delays.uniform(0, 0.01))
            process.send_signal(number)
            assert process.wait() == (130 if number == signal.SIGINT else -number)
    assert "layer 1" not in succeed("mnist", *command, tmp_path / "broken", "--resume")
    assert largest_difference(tmp_path / "broken", tmp_path / "unbroken") == 0
    assert not (tmp_path / "broken" / "checkpoints").exists()


def test_no_run_is_replaced_unasked(data, tmp_path):
    command = ["train", "--data", data, "--out", tmp_path, *LONGER]
    with start(*command) as process:
        wait_for(process, "layer 1")
        process.kill()
    assert "unfinished run" in run("mnist", *command).stderr
    assert "has seed 0, not 1" in run("mnist", *command, "--resume", "--seed", "1").stderr

    succeed("mnist", *command, "--resume")
    model = (tmp_path / "stack.pt").read_bytes()
    assert "finished run" in run("mnist", *command, "--seed", "1").stderr
    assert "is finished" in succeed("mnist", *command, "--resume")
    assert (tmp_path / "stack.pt").read_bytes() == model
    succeed("mnist", *command, "--seed", "1", "--overwrite")
    assert (tmp_path / "stack.pt").read_bytes() != model


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


@needs_gloo
def test_two_processes_under_torchrun_match_one(data, tmp_path):
    command = ["train", "--data", str(data), *SMALL, "--out"]
    succeed("mnist", *command, tmp_path / "one")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    subprocess.run(
        [*launcher, *address, BIN / "mnist", *command, tmp_path / "two"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        check=True,
        timeout=300,
    )
    assert 0 < largest_difference(tmp_path / "two", tmp_path / "one") < 1e-3


@needs_gloo
@pytest.mark.parametrize("victim", [0, 1])
def test_a_dead_rank_gives_the_other_an_error(data, tmp_path, victim):
    cluster = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    command = ["train", "--data", data, "--out", tmp_path, "--pretrain-epochs", "1000"]
    ranks = [start(*command, RANK=rank, GLOO_SOCKET_IFNAME="lo", **cluster) for rank in "01"]
    try:
        wait_for(ranks[0], "layer 1")
        ranks[victim].kill()
        _, error = ranks[1 - victim].communicate(timeout=60)
    finally:
        for rank in ranks:
            rank.kill()
    assert ranks[1 - victim].returncode == 1
    assert "lost contact with another rank" in error


@needs_gloo
def test_ranks_meet_again_in_an_old_store_whatever_their_restart_counts(data, tmp_path):
    port = free_port()
    store = torch.distributed.TCPStore("127.0.0.1", int(port), is_master=True)
    cluster = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    cluster |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "GLOO_SOCKET_IFNAME": "lo,lo"}
    command = ["train", "--data", data, "--out", tmp_path, "--overwrite", *SMALL]
    for counts in ["00", "01", "21"]:
        ranks = [
            start(*command, RANK=str(rank), TORCHELASTIC_RESTART_COUNT=count, **cluster)
            for rank, count in enumerate(counts)
        ]
        try:
            errors = [rank.communicate(timeout=60)[1] for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()
        assert [rank.returncode for rank in ranks] == [0, 0], errors
    assert store.num_keys() > 0


def test_the_local_rank_picks_the_gpu(data, tmp_path):
    command = ["train", "--data", data, "--out", tmp_path, "--device"]
    for device, named in [("cuda", "cuda:63"), ("cuda:64", "cuda:64")]:
        result = run("mnist", *command, device, env=os.environ | {"LOCAL_RANK": "63"})
        assert f"--device {named}" in result.stderr
