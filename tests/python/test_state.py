"""Each optimizer keeps torch's contract for its state, in every type."""

import copy

import liestack
import pytest
import torch
import torch.distributed.checkpoint as dcp
from conftest import SEED
from torch import nn
from torch.distributed.checkpoint import state_dict as route

RULES = [
    ("SGD", dict(lr=0.01)),
    ("SGD", dict(lr=0.01, momentum=0.9, dampening=0.1, weight_decay=0.1)),
    ("Adam", dict(lr=0.01, amsgrad=True)),
    ("AdamW", dict(lr=torch.tensor(0.01))),
    ("RMSprop", dict(lr=0.01, momentum=0.5, centered=True)),
    ("Adagrad", dict(lr=0.05, initial_accumulator_value=0.1)),
    ("SGD", dict(lr=0.01, momentum=0.9, retraction="polar")),
    ("Muon", dict(lr=0.01)),
    ("LBFGS", dict(max_iter=2, history_size=3)),
]
TYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.complex64]

each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule[0])
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def new_run(rule, dtype, seed=0):
    """A frozen weight, both tags and a free parameter. It is tagged after its optimizer is made."""
    torch.manual_seed(SEED + seed)
    model = nn.ParameterList(torch.randn(shape, dtype=dtype) for shape in [(2, 2), (3, 7), (5, 4)])
    model.append(torch.randn(4, dtype=torch.float32 if dtype == torch.float16 else dtype))
    model[0].requires_grad_(False)
    optimizer = getattr(liestack, "Stiefel" + rule[0])(model.parameters(), **rule[1])
    liestack.make_orthogonal(model[1])
    liestack.make_orthonormal(model[2])
    return model, optimizer


def train(model, optimizer, steps=3):
    def closure():
        optimizer.zero_grad()
        errors = (each.flatten() - torch.arange(each.numel()).sin() for each in model)
        loss = sum(error.abs().pow(3).sum() for error in errors)
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    optimizer.zero_grad()
    return copy.deepcopy(model.state_dict())


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@each_rule
@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("steps_before", [0, 3])
def test_a_distributed_checkpoint_resumes_bit_for_bit(rule, dtype, steps_before, tmp_path):
    model, optimizer = new_run(rule, dtype)
    saved = train(model, optimizer, steps_before)
    weights, state = route.get_state_dict(model, optimizer)
    assert_same(model.state_dict(), saved)
    dcp.save({"model": weights, "optimizer": state}, checkpoint_id=tmp_path)
    expected = train(model, optimizer)
    if steps_before:
        assert_same(train(*new_run(rule, dtype), 6), expected)

    model, optimizer = new_run(rule, dtype, seed=1)
    weights = route.get_model_state_dict(model)
    dcp.load({"model": weights}, checkpoint_id=tmp_path)  # First, where a step would spoil it.
    state = route.get_optimizer_state_dict(model, optimizer)
    dcp.load({"optimizer": state}, checkpoint_id=tmp_path)
    route.set_optimizer_state_dict(model, optimizer, state)
    assert_same(train(model, optimizer), expected)


@each_rule
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_hooks_see_and_set_the_whole_state(rule, dtype):
    model, optimizer = new_run(rule, dtype)
    weights = train(model, optimizer)
    optimizer.register_state_dict_post_hook(lambda _, state: {"wrapped": copy.deepcopy(state)})
    saved = optimizer.state_dict()
    assert saved["wrapped"].keys() == {"state", "param_groups"}
    expected = train(model, optimizer)

    model, optimizer = new_run(rule, dtype, seed=1)
    model.load_state_dict(weights)
    optimizer.register_load_state_dict_pre_hook(lambda _, state: state["wrapped"])
    seen = []
    optimizer.register_load_state_dict_post_hook(
        lambda it: seen.append(copy.deepcopy(it.state_dict()))
    )
    optimizer.load_state_dict(saved)
    assert_same(seen.pop()["state"], saved["wrapped"]["state"])
    assert_same(train(model, optimizer), expected)


@pytest.mark.parametrize("rule", RULES[1:-1], ids=lambda rule: rule[0])
def test_what_a_post_hook_sets_stays_and_a_step_may_be_an_integer(rule):
    model, optimizer = new_run(rule, torch.bfloat16)
    weights = train(model, optimizer)
    saved = copy.deepcopy(optimizer.state_dict())
    expected = train(model, optimizer)
    for state in saved["state"].values():
        if "step" in state:
            state["step"] = int(state["step"])
    model.load_state_dict(weights)
    optimizer.load_state_dict(saved)
    assert_same(train(model, optimizer), expected)

    optimizer.register_load_state_dict_post_hook(lambda it: it.state[model[1]].clear())
    optimizer.load_state_dict(saved)
    assert not optimizer.state[model[1]] and optimizer.state[model[2]]


@each_rule
def test_a_state_that_torch_refuses_changes_nothing(rule):
    model, optimizer = new_run(rule, torch.float32)
    wrong = copy.deepcopy(optimizer.state_dict())
    wrong["param_groups"][0]["params"].append(4)
    train(model, optimizer)
    with pytest.raises(ValueError, match="doesn't match the size"):
        optimizer.load_state_dict(wrong)
    assert_same(train(model, optimizer), train(*new_run(rule, torch.float32), 6))
