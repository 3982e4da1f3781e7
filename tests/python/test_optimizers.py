import copy
import io
import os
import subprocess
import sys

import liestack
import pytest
import torch
from conftest import SEED, TOOLS
from torch import nn

OPTIONS = {
    "SGD": dict(lr=0.01, momentum=0.9, dampening=0.1, weight_decay=0.1),
    "Adam": dict(lr=0.01, betas=(0.8, 0.9), amsgrad=True, weight_decay=0.1),
    "AdamW": dict(lr=0.01),
    "RMSprop": dict(lr=0.01, momentum=0.5, centered=True),
    "Adagrad": dict(lr=0.01, lr_decay=0.1, initial_accumulator_value=0.2),
    "Muon": dict(lr=0.01, retraction="polar"),
    "LBFGS": dict(max_iter=3),
}
AS_IN_TORCH = list(OPTIONS)[:-2]


def ours(name, parameters, **options):
    return getattr(liestack, "Stiefel" + name)(parameters, **OPTIONS[name] | options)


def tagged_model(dtype=torch.float32):
    torch.manual_seed(SEED + 1)
    model = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 6), nn.Linear(6, 3)).to(dtype)
    liestack.make_orthogonal(model[0])
    liestack.make_orthonormal(model[2])
    return model


def loss_of(model):
    x = torch.linspace(-9, 9, 80).sin().view(10, 8).to(next(model.parameters()).dtype)
    return (model(x) - x[:, :3]).float().square().mean()


def train(model, optimizer, steps=3, sign=1):
    def closure():
        optimizer.zero_grad()
        loss = sign * loss_of(model)
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(steps)]


def assert_same(model, other, **tolerances):
    torch.testing.assert_close(
        model.state_dict(), other.state_dict(), **{"rtol": 0, "atol": 0} | tolerances
    )


@pytest.fixture(scope="module")
def from_cpp(tmp_path_factory):
    path = tmp_path_factory.mktemp("steps") / "steps.pt"
    subprocess.run([TOOLS, "write_steps", path], check=True)
    return torch.load(path, weights_only=False)


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.needs_build
def test_tagged_weights_match_cpp_bit_for_bit(name, from_cpp):
    weights = [start.clone() for start in from_cpp["starts"]]
    for i, weight in enumerate(weights):
        (liestack.make_orthogonal if i % 2 else liestack.make_orthonormal)(weight)

    def closure():
        loss = torch.zeros((), dtype=torch.float64)
        for weight, slope in zip(weights, from_cpp["slopes"], strict=True):
            weight.grad = slope
            loss += (slope.conj() * weight).sum().real
        return loss

    optimizer = ours(name, weights)
    for _ in range(3):
        optimizer.step(closure)
    torch.testing.assert_close(weights, from_cpp[name], rtol=0, atol=0)


@pytest.mark.parametrize("name", AS_IN_TORCH)
@pytest.mark.parametrize("way", ["foreach", "fused"])
def test_untagged_parameters_get_torchs_own_update(name, way):
    options = {} if (name, way) == ("RMSprop", "fused") else {way: True}
    model = tagged_model()
    free = [model[0].bias, model[3].weight]
    twins = [parameter.detach().clone() for parameter in free]
    torchs = getattr(torch.optim, name)(twins, **OPTIONS[name], **options)
    optimizer = ours(name, model.parameters(), **options)
    assert isinstance(optimizer, type(torchs))
    for _ in range(3):
        train(model, optimizer, 1)
        for twin, parameter in zip(twins, free, strict=True):
            twin.grad = parameter.grad
        torchs.step()
    torch.testing.assert_close(free, twins, rtol=0, atol=0)


@pytest.mark.parametrize("name", OPTIONS)
def test_maximizing_is_minimizing_the_negative(name):
    if name == "LBFGS" and "maximize" not in torch.optim.LBFGS([torch.ones(1)]).defaults:
        pytest.skip("this PyTorch's LBFGS cannot maximize")
    down, up = tagged_model(), tagged_model()
    losses = train(down, ours(name, down.parameters()))
    train(up, ours(name, up.parameters(), maximize=True), sign=-1)
    assert losses[-1] < losses[0]
    assert_same(up, down)


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_state_resumes_bit_for_bit_through_the_safe_loader_and_through_deepcopy(name, dtype):
    model = tagged_model(dtype)
    optimizer = ours(name, model.parameters())
    train(model, optimizer)
    file = io.BytesIO()
    torch.save([model.state_dict(), optimizer.state_dict()], file)
    copied = copy.deepcopy((model, optimizer))
    train(model, optimizer)

    resumed = tagged_model(dtype)
    optimizer = ours(name, resumed.parameters(), lr=0.5)
    weights, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    resumed.load_state_dict(weights)
    optimizer.load_state_dict(state)
    for twin in [(resumed, optimizer), copied]:
        train(*twin)
        assert_same(twin[0], model)


def test_each_group_takes_its_own_retraction():
    start, gradient = liestack.nearest_orthonormal(torch.randn(9, 4)), torch.randn(9, 4)
    weights = [start.clone() for _ in range(3)]
    for weight in weights:
        liestack.make_orthonormal(weight)
        weight.grad = gradient
    groups = [{"params": weights[0]}, {"params": weights[1], "retraction": "geodesic"}]
    optimizer = liestack.StiefelSGD(groups, 0.01, retraction="polar")
    with pytest.raises(liestack.Error, match='"geodesic" or "polar", got "qr"'):
        optimizer.add_param_group({"params": weights[2], "retraction": "qr"})
    optimizer.add_param_group({"params": weights[2]})
    optimizer.step()
    u, _, vh = torch.linalg.svd(start - 0.01 * gradient, full_matrices=False)
    half = -0.01 * gradient @ start.T
    torch.testing.assert_close(weights, [u @ vh, (half - half.T).matrix_exp() @ start, u @ vh])


def test_a_state_brings_its_retraction_unless_it_is_torchs_own():
    parameters = list(tagged_model().parameters())
    for saved, own, loaded in [
        (ours("Adam", parameters, retraction="polar"), "geodesic", "polar"),
        (ours("Adam", parameters), "polar", "geodesic"),
        (torch.optim.Adam(parameters), "polar", "polar"),
    ]:
        optimizer = ours("Adam", parameters, retraction=own)
        optimizer.load_state_dict(copy.deepcopy(saved.state_dict()))
        assert optimizer.param_groups[0]["retraction"] == loaded


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this PyTorch has no Muon")
def test_muon_steps_as_torchs_muon_on_the_projected_gradient():
    weight = torch.randn(40, 12)
    liestack.make_orthonormal(weight)
    free = weight.clone()
    weight.grad = torch.randn_like(weight)
    free.grad = liestack.project_tangent(weight, weight.grad)
    ours("Muon", [weight]).step()
    torch.optim.Muon([free], 0.01, weight_decay=0, adjust_lr_fn="match_rms_adamw").step()
    # A step moves an entry by 2e-3, and torch rounds it to bfloat16.
    torch.testing.assert_close(weight, liestack.nearest_orthonormal(free), rtol=0, atol=3e-4)


def test_schedulers_and_groups_set_each_weights_rate():
    model, expected = tagged_model(), tagged_model()
    optimizer = liestack.StiefelSGD([{"params": model[0].parameters(), "lr": torch.tensor(0.25)}])
    optimizer.add_param_group({"params": model[2].parameters(), "lr": 0.125})
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for rate in [0.25, 0.125]:
        train(model, optimizer, 1)
        scheduler.step()
        expected.zero_grad()
        loss_of(expected).backward()
        liestack.StiefelSGD(expected[0].parameters(), lr=rate).step()
        liestack.StiefelSGD(expected[2].parameters(), lr=rate / 2).step()
    assert_same(model, expected)


def test_hooks_run_once_and_clipping_shortens_the_step():
    torch.optim.SGD([torch.ones(1)])  # This puts torch's hooks around SGD's own step too.
    model = tagged_model(torch.float64)
    optimizer = liestack.StiefelSGD(model.parameters(), lr=1)
    calls = []
    optimizer.register_step_pre_hook(
        lambda *_: calls.append(nn.utils.clip_grad_norm_(model.parameters(), 1e-4))
    )
    optimizer.register_step_post_hook(lambda *_: calls.append(None))
    before = model[2].weight.clone()
    loss_of(model).backward()
    optimizer.step()
    assert len(calls) == 2 and 0 < (model[2].weight - before).norm() < 2e-4


@pytest.mark.parametrize("fused", [False, True])
def test_autocast_with_a_grad_scaler_steps_as_without_and_skips_overflows(fused):
    model, expected = tagged_model(), tagged_model()
    optimizer = ours("SGD", model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**40, backoff_factor=2.0**-30)
    for _ in range(4):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = loss_of(model)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    train(expected, ours("SGD", expected.parameters()))
    assert_same(model, expected, atol=1e-4)
    assert liestack.orthogonality_error(model[2].weight) < 1e-6


def test_a_compiled_model_trains_as_the_plain_one():
    model, expected = tagged_model(), tagged_model()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    train(compiled, ours("AdamW", compiled.parameters()))
    train(expected, ours("AdamW", expected.parameters()))
    assert_same(model, expected, atol=1e-6)


def test_compiled_autograd_trains_a_tagged_model_and_still_watches_it():
    from torch._dynamo import compiled_autograd

    enable = getattr(compiled_autograd, "_enable", None) or compiled_autograd.enable  # In 2.5.
    model, expected = tagged_model(), tagged_model()
    liestack.untag_orthonormal(model[0])
    liestack.untag_orthonormal(expected[0])
    with enable(torch.compile(backend="eager")):
        train(model, ours("AdamW", model.parameters()))
    train(expected, ours("AdamW", expected.parameters()))
    assert_same(model, expected, atol=1e-6)
    with (
        enable(torch.compile(backend="eager")),
        pytest.raises(RuntimeError, match="has left the manifold"),
    ):
        train(model, torch.optim.SGD(model.parameters(), lr=1))


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_a_step_that_would_overflow_changes_nothing(name):
    model, before = tagged_model(), tagged_model()
    optimizer = ours(name, model.parameters(), lr=1e30)
    loss_of(model).backward()
    with pytest.raises(liestack.NonFiniteGradientError, match="overflows"):
        optimizer.step()
    assert_same(model, before)
    assert not optimizer.state


OUT_OF_MEMORY = """
import liestack, resource, torch
weight = torch.eye(1000)
liestack.make_orthonormal(weight)
weight.grad = torch.randn_like(weight)
for spare in [2, 20]:  # For neither the state nor the move, and for the state alone.
    optimizer = liestack.StiefelAdam([weight])
    held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + (spare << 20), -1))
    try:
        optimizer.step()
    except Exception as error:
        print(type(error).__name__, "allocate memory" in str(error))
    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it limits memory as Linux does")
def test_when_memory_runs_out_the_error_is_torchs_and_promises_nothing():
    # So that freed memory goes back to the system, and is no reserve.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"}
    result = subprocess.run(
        [sys.executable, "-c", OUT_OF_MEMORY], capture_output=True, text=True, env=environment
    )
    assert result.stdout == 2 * "RuntimeError True\n", result.stderr


def test_a_refused_step_changes_nothing():
    model, before = tagged_model(), tagged_model()
    optimizer = ours("Adam", model.parameters())
    loss_of(model).backward()
    model[2].weight.grad[0, 0] = torch.nan
    with pytest.raises(liestack.NonFiniteGradientError, match='"weight" of shape'):
        optimizer.step()
    assert_same(model, before)
    assert not optimizer.state
    with pytest.warns(UserWarning, match="no parameter"):
        ours("SGD", model[3].parameters()).step()


def test_lbfgs_says_why_it_stopped():
    target = torch.randn(9, 4, dtype=torch.float64)
    x = torch.randn_like(target).requires_grad_()
    liestack.make_orthonormal(x)
    optimizer = liestack.StiefelLBFGS([x], max_iter=100)

    def closure():
        x.grad = None
        loss = (x - target).square().sum()
        loss.backward()
        return loss.item()

    optimizer.step(closure)
    u, _, vh = torch.linalg.svd(target, full_matrices=False)
    assert optimizer.status.stop == "tolerance_grad" and optimizer.status.is_finished
    torch.testing.assert_close(x, u @ vh, rtol=0, atol=1e-6)
