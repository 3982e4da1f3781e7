"""Two processes on the loopback interface, each of which runs this file."""

import os
import subprocess
import sys

import liestack
import pytest
import torch
from torch import distributed, nn
from torch.distributed import fsdp


def tagged_model(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 4)).double()
    liestack.make_orthogonal(model)
    return model


def trained(model, rows):
    optimizer = liestack.StiefelAdam(model.parameters(), lr=0.01)
    for _ in range(5):
        optimizer.zero_grad()
        model(rows).square().mean().backward()
        optimizer.step()
    return nn.utils.parameters_to_vector(model.parameters()).detach()


def run_as(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    rows = torch.linspace(-9, 9, 80).sin().view(10, 8).double()
    mine = trained(nn.parallel.DistributedDataParallel(tagged_model(rank)), rows[rank::2])
    both = [torch.empty_like(mine) for _ in range(2)]
    distributed.all_gather(both, mine)
    assert torch.equal(*both)
    torch.testing.assert_close(mine, trained(tagged_model(0), rows), rtol=0, atol=1e-10)

    mesh = distributed.device_mesh.init_device_mesh("cpu", (2,))
    sharded = fsdp.fully_shard(tagged_model(0), mesh=mesh)
    with pytest.raises(liestack.Error, match="sharded"):
        liestack.make_orthogonal(sharded)
    with pytest.raises(liestack.Error, match="sharded"):
        trained(sharded, rows)
    for keeps_parameters in [False, True]:
        flat = fsdp.FullyShardedDataParallel(
            tagged_model(0), device_id=torch.device("cpu"), use_orig_params=keeps_parameters
        )
        with pytest.raises(liestack.Error, match="sharded"):
            trained(flat, rows)
    distributed.destroy_process_group()


def test_replicas_match_one_process_and_shards_are_refused(tmp_path):
    command = [sys.executable, "-B", __file__]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen([*command, rank, tmp_path / "store"], env=environment) for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    run_as(int(sys.argv[1]), sys.argv[2])
