"""The optimizers on the device that LIESTACK_TEST_DEVICE names, against float64 on the CPU."""

import copy
import os

import liestack
import pytest
import torch
from torch import nn

DEVICE = torch.device(os.environ.get("LIESTACK_TEST_DEVICE", "cpu"))
OPTIMIZERS = {
    "SGD": {"lr": 0.05, "momentum": 0.9},
    "AdamW": {"lr": 3e-3, "eps": 1e-3},
    "Muon": {"lr": 3e-3, "eps": 1e-3, "retraction": "polar"},
    "RMSprop": {"lr": 1e-3, "eps": 1e-3},
    "Adagrad": {"lr": 0.01, "eps": 1e-3},
}


def network(width=64):
    layers = [nn.Linear(40, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()]
    model = nn.Sequential(*layers, nn.Linear(width, 24))
    liestack.make_orthogonal(model)
    liestack.make_orthonormal(model[2].weight)
    liestack.make_orthogonal(model[4].weight, stack=[16, 4, 4])
    return model


def train(model, optimizer, steps):
    like = model[0].weight
    rows = torch.linspace(-900, 900, 32 * 40, dtype=torch.float64).sin().view(32, 40).to(like)
    for _ in range(steps):
        optimizer.zero_grad()
        (model(rows) - rows[:, :24]).square().mean().backward()
        optimizer.step()
    return nn.utils.parameters_to_vector(model.parameters()).detach().cpu().double()


def worst_error(model):
    return max(liestack.orthogonality_error(layer.weight) for layer in model[::2])


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_takes_the_steps_of_float64(name):
    model = network()
    ends = [
        train(each, getattr(liestack, f"Stiefel{name}")(each.parameters(), **OPTIMIZERS[name]), 10)
        for each in [copy.deepcopy(model).double(), model.to(DEVICE)]
    ]
    torch.testing.assert_close(*ends, rtol=0, atol=2e-5)
    assert worst_error(model) < 2e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_run_resumes_bit_for_bit(dtype):
    model = network().to(DEVICE, dtype)
    optimizer = liestack.StiefelAdamW(model.parameters())
    train(model, optimizer, 3)
    twin = copy.deepcopy(model)
    resumed = liestack.StiefelAdamW(twin.parameters())
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert torch.equal(train(model, optimizer, 3), train(twin, resumed, 3))


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_fast_products_and_autocast_do_not_reach_the_step(precision):
    model = network(512).to(DEVICE)
    torch.set_float32_matmul_precision(precision)
    try:
        with torch.autocast(DEVICE.type, torch.bfloat16):
            train(model, liestack.StiefelAdamW(model.parameters()), 20)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert worst_error(model) < 3e-6


@pytest.mark.skipif(DEVICE.type != "cuda", reason="cuBLASLt is CUDA's")
def test_tf32_under_cublaslt_is_exact_or_an_error_that_names_it():
    model, before = network(512).to(DEVICE), torch.backends.cuda.preferred_blas_library()
    torch.backends.cuda.preferred_blas_library("cublaslt")
    torch.set_float32_matmul_precision("high")
    try:
        train(model, liestack.StiefelAdamW(model.parameters()), 20)
        assert worst_error(model) < 3e-6
    except liestack.Error as error:
        assert "preferred_blas_library" in str(error)
    finally:
        torch.backends.cuda.preferred_blas_library(before)
        torch.set_float32_matmul_precision("highest")


def test_a_gradient_that_is_not_finite_changes_nothing():
    model = network().to(DEVICE)
    optimizer = liestack.StiefelAdamW(model.parameters())
    before = train(model, optimizer, 1)
    model[4].weight.grad[-1, -1] = torch.nan
    with pytest.raises(liestack.NonFiniteGradientError, match="4.weight"):
        optimizer.step()
    assert torch.equal(before, train(model, optimizer, 0))
