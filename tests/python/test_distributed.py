"""Processes on the loopback interface, each of which runs this file, against one process."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import liestack
import pytest
import torch
from torch import distributed, nn
from torch.distributed import checkpoint, fsdp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.optim import ZeroRedundancyOptimizer

OPTIMIZERS = [
    (liestack.StiefelSGD, {"lr": 0.1}),
    (liestack.StiefelSGD, {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    (liestack.StiefelAdam, {"lr": 0.01, "amsgrad": True}),
    (liestack.StiefelAdamW, {"lr": 0.01, "weight_decay": 0.1}),
    (liestack.StiefelRMSprop, {"lr": 0.003, "centered": True, "momentum": 0.5}),
    (liestack.StiefelAdagrad, {"lr": 0.03}),
    (liestack.StiefelSGD, {"lr": 0.1, "momentum": 0.9, "retraction": "polar"}),
    (liestack.StiefelMuon, {"lr": 0.01, "retraction": "polar"}),
]
ROWS = torch.linspace(-90, 90, 96, dtype=torch.float64).sin().view(12, 8)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 5, 7))

    def forward(self, x):
        return torch.einsum("eoi,bi->beo", self.weight, x).tanh().mean(1)


def network(dtype=torch.float64):
    """No side divides among two or three ranks, and the last has fewer rows than ranks."""
    torch.manual_seed(0)
    first = [nn.Linear(8, 11), nn.Tanh(), nn.Linear(11, 7), nn.Tanh(), nn.Linear(7, 7)]
    return nn.Sequential(*first, Experts(), nn.Linear(5, 2)).to(dtype)


def tagged(model):
    liestack.make_orthogonal(model[0].weight, stack=[7, 2, 2])
    liestack.make_orthonormal(model[4].weight, determinant=1)
    liestack.make_orthogonal(model, lambda name: name != "4.weight")
    return model


def sharded(model, mesh):
    for part in [model[0], model[5], model]:
        fsdp.fully_shard(part, mesh=mesh)
    return model


def values_of(model):
    wholes = (getattr(p, "full_tensor", p.detach)() for p in model.parameters())
    return torch.cat([whole.detach().flatten() for whole in wholes])


def backward(model, is_shared=True):
    rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if is_shared else (0, 1)
    model.zero_grad()
    rows = ROWS[rank::ranks].to(next(model.parameters()).dtype)
    (model(rows) - rows[:, :2]).square().mean().backward()


def train(model, optimizer, steps=4, is_shared=True):
    for _ in range(steps):
        backward(model, is_shared)
        optimizer.step()
    return values_of(model)


def expect_as_alone(values, kind, options, steps=4):
    model = tagged(network())
    expected = train(model, kind(model.parameters(), **options), steps, is_shared=False)
    torch.testing.assert_close(values, expected, rtol=0, atol=1e-9)


def check_steps(mesh, folder):
    for number, (kind, options) in enumerate(OPTIMIZERS):
        for model in [sharded(tagged(network()), mesh), tagged(sharded(network(), mesh))]:
            optimizer = kind(model.double().parameters(), **options)
            expect_as_alone(train(model, optimizer), kind, options)
        weights = [p for p in model.parameters() if p.dim() > 1]
        assert max(map(liestack.orthogonality_error, weights)) < 1e-12
        held = sum(s.numel() for p in weights for s in optimizer.state[p].values() if s is not None)
        of_model, of_optimizer = get_state_dict(model, optimizer)
        whole = sum(s.numel() for p in weights for s in optimizer.state[p].values())
        assert held < 0.75 * whole or whole == 0
        saved = {"model": of_model, "optimizer": of_optimizer}
        checkpoint.save(saved, checkpoint_id=folder / f"{mesh.size()}-{number}")
        expect_as_alone(train(model, optimizer), kind, options, 8)


def check_resuming(mesh, folder):
    for number, (kind, options) in enumerate(OPTIMIZERS):
        for path in sorted(folder.glob(f"*-{number}")):
            model = tagged(sharded(network(), mesh))
            optimizer = kind(model.parameters(), **options)
            of_model, of_optimizer = get_state_dict(model, optimizer)
            saved = {"model": of_model, "optimizer": of_optimizer}
            checkpoint.load(saved, checkpoint_id=path)
            set_state_dict(
                model, optimizer, model_state_dict=of_model, optim_state_dict=saved["optimizer"]
            )
            expect_as_alone(train(model, optimizer), kind, options, 8)


def check_half_precision_and_untagging(mesh):
    model = tagged(sharded(network(torch.bfloat16), mesh))
    optimizer = liestack.StiefelAdamW(model.parameters(), 0.01)
    train(model, optimizer, 2)
    start = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
    unbroken = train(model, optimizer)
    model.load_state_dict(start[0])
    optimizer.load_state_dict(start[1])
    assert torch.equal(train(model, optimizer), unbroken)
    liestack.untag_orthonormal(model[2])
    train(model, optimizer, 10)
    assert liestack.orthogonality_error(model[4].weight) < 0.01
    assert not torch.equal(values_of(model), unbroken)


def check_errors(mesh):
    model = sharded(tagged(network()), mesh)
    optimizer = liestack.StiefelAdam(model.parameters(), lr=0.01)
    before = train(model, optimizer, 2)
    for number in [2, 4, 5]:
        backward(model)
        if distributed.get_rank() == 1:
            model[number].weight.grad.to_local()[0, 0] = torch.nan
        with pytest.raises(liestack.NonFiniteGradientError, match=r"shape \["):
            optimizer.step()
    backward(model)
    with pytest.raises(liestack.Error, match="AdamW would move"):
        torch.optim.AdamW(model.parameters()).step()
    with pytest.raises(liestack.Error, match="first-order"):
        liestack.StiefelLBFGS(model.parameters())
    assert torch.equal(values_of(model), before)
    expect_as_alone(train(model, optimizer, 2), liestack.StiefelAdam, {"lr": 0.01})

    model = network()
    nn.init.zeros_(model[6].weight)
    before = values_of(sharded(model, mesh))
    with pytest.raises(liestack.Error, match="6.weight"):
        liestack.make_orthogonal(model)
    assert torch.equal(values_of(model), before)


def check_replaced_parameters(mesh):
    model = tagged(network())
    optimizer = liestack.StiefelAdam(model.parameters(), lr=0.01)
    optimizer.state_dict()  # As accelerate does, before it shards the model.
    optimizer.param_groups[0]["params"] = list(sharded(model, mesh).parameters())
    expect_as_alone(train(model, optimizer), liestack.StiefelAdam, {"lr": 0.01})
    with pytest.raises(RuntimeError, match="swap"):
        model[2].double()  # The root has sharded it.
    model.load_state_dict(model.state_dict(), assign=True)
    with pytest.raises(liestack.Error, match="has no tag"):
        train(model, liestack.StiefelAdam(model.parameters()))


def check_flat_parameters():
    for keeps_parameters in [False, True]:
        flat = fsdp.FullyShardedDataParallel(
            tagged(network()), device_id=torch.device("cpu"), use_orig_params=keeps_parameters
        )
        for call in [liestack.make_orthogonal, lambda m: liestack.StiefelAdam(m.parameters())]:
            with pytest.raises(liestack.Error, match="fully_shard"):
                call(flat)


def check_replicas():
    kind, options = OPTIMIZERS[3]
    model = nn.parallel.DistributedDataParallel(tagged(network()))
    expect_as_alone(train(model, kind(model.parameters(), **options)), kind, options)
    model = nn.parallel.DistributedDataParallel(tagged(network()))
    optimizer = ZeroRedundancyOptimizer(model.parameters(), kind, **options)
    expect_as_alone(train(model, optimizer), kind, options)
    assert 0 < len(optimizer.optim.state) < len(list(model.parameters()))


def run_as(rank, ranks, folder):
    store = f"file://{folder}/store{ranks}"
    distributed.init_process_group("gloo", store, rank=rank, world_size=ranks)
    check_replicas()
    check_flat_parameters()
    if torch.__version__ >= "2.6":  # fully_shard is public from there on.
        mesh = distributed.device_mesh.init_device_mesh("cpu", (ranks,))
        check_steps(mesh, folder)
        check_resuming(mesh, folder)
        check_half_precision_and_untagging(mesh)
        check_errors(mesh)
        check_replaced_parameters(mesh)
    distributed.destroy_process_group()


def test_two_and_three_ranks_take_the_steps_of_one_process_and_resume_each_others(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    for count in [2, 3]:
        commands = [
            [sys.executable, "-B", __file__, str(i), str(count), tmp_path] for i in range(count)
        ]
        ranks = [subprocess.Popen(command, env=environment) for command in commands]
        try:
            assert [rank.wait(timeout=200) for rank in ranks] == [0] * count
        finally:
            for rank in ranks:
                rank.kill()


if __name__ == "__main__":
    run_as(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
