import copy
import gc
import io
import pickle
import weakref

import liestack
import pytest
import torch
from torch import nn


def drift(matrices):
    rows = nn.functional.normalize(matrices.detach().double(), dim=-1)
    return (rows @ rows.mT - torch.eye(rows.shape[-2])).abs().max()


def test_each_kind_of_layer_is_read_its_own_way():
    model = nn.ModuleDict(
        {
            "words": nn.Embedding(9, 8),
            "norm": nn.LayerNorm((2, 8)),
            "head": nn.Linear(8, 9),
            "conv": nn.Conv2d(6, 3, 3, groups=3),
            "up": nn.ConvTranspose1d(4, 3, 2),
            "lstm": nn.LSTM(8, 4),
            "gru": nn.GRUCell(8, 4),
            "attention": nn.MultiheadAttention(8, 2),
        }
    )
    model.head.weight = model.words.weight
    names = liestack.make_orthogonal(model, lambda name: "out_proj" not in name)
    assert names == [
        "conv.weight",
        "up.weight",
        "lstm.weight_ih_l0",
        "lstm.weight_hh_l0",
        "gru.weight_ih",
        "gru.weight_hh",
        "attention.in_proj_weight",
    ]
    assert drift(model.up.weight.transpose(0, 1).flatten(1)) < 1e-6
    assert drift(model.lstm.weight_ih_l0.view(4, 4, 8)) < 1e-6
    assert drift(model.gru.weight_hh.view(3, 4, 4)) < 1e-6
    assert drift(model.attention.in_proj_weight.view(6, 4, 8)) < 1e-6
    assert liestack.make_orthonormal(model, lambda _, weight: weight.shape == (8, 8)) == [
        "attention.out_proj.weight"
    ]


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def with_its_own_state(model):
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    return model


@pytest.mark.parametrize(
    "copied",
    [
        lambda model: copy.deepcopy(copy.deepcopy(model)),
        lambda model: pickle.loads(pickle.dumps(model)),
        saved_and_loaded,
        lambda model: model.to(torch.bfloat16).double(),
        with_its_own_state,
    ],
)
def test_tags_survive(copied):
    model = nn.Sequential(nn.Linear(6, 4), nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4))
    model[3].weight = model[2].weight
    liestack.make_orthogonal(model[0])
    nn.init.orthogonal_(model[1].weight)
    liestack.untag_orthonormal(model[1].weight)
    liestack.make_orthonormal(model[2].weight, stack=2)
    model = copied(model)
    assert type(model[0].weight) is nn.Parameter and model[3].weight is model[2].weight
    optimizer = liestack.StiefelAdam(model.parameters(), lr=0.1)
    model(torch.randn(5, 6, dtype=model[0].weight.dtype)).sum().backward()
    optimizer.step()
    assert drift(model[0].weight) < 1e-6 and drift(model[2].weight.view(2, 2, 4)) < 1e-6
    assert drift(model[1].weight) > 0.01


def test_a_copy_has_its_own_values_and_a_tag_keeps_nothing_alive():
    weight = torch.randn(3, 5, requires_grad=True)
    liestack.make_orthonormal(weight)
    twin = copy.deepcopy(weight)
    weight.detach().zero_()
    assert liestack.is_tagged_orthonormal(twin) and twin.requires_grad and drift(twin) < 1e-6
    gc.disable()
    try:
        gone = weakref.ref(weight)
        del weight
        assert gone() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("transposed", [False, True])
def test_unequal_blocks_are_each_orthogonal_also_in_a_copy(transposed):
    weight = nn.Parameter(torch.randn(12, 14) if transposed else torch.randn(14, 12))
    liestack.make_orthogonal(weight, stack=[8, 3, 3], transposed=transposed)
    weight = pickle.loads(pickle.dumps(weight))
    weight.grad = torch.randn_like(weight)
    liestack.StiefelAdam([weight], 0.1).step()
    rows = weight.T if transposed else weight
    assert max(map(drift, rows.split([8, 3, 3]))) < 2e-6 < 0.01 < drift(rows[8:])
    with pytest.raises(liestack.Error, match="add up to the weight's 14"):
        liestack.make_orthogonal(weight, stack=[8, 3])


def test_a_layer_of_ones_own_is_read_by_what_it_holds():
    def holding(**shapes):
        return nn.ParameterDict({name: torch.randn(shape) for name, shape in shapes.items()})

    model = nn.ModuleDict(
        {
            "flipped": holding(weight=(6, 4), bias=(4,)),
            "moe": holding(up=(3, 8, 4), down=(3, 4, 8), up_bias=(3, 8)),
            "mixer": holding(in_weight=(2, 4, 6), rates=(2, 6, 3)),
            "table": holding(weight=(9, 4)),
            "grid": holding(positions=(3, 3, 4), token=(1, 1, 4)),
        }
    )
    with pytest.warns(
        UserWarning, match=r"free: mixer.rates, table.weight, grid.positions\. Tag"
    ) as caught:
        assert set(liestack.make_orthogonal(model)) == {
            "flipped.weight",
            "moe.up",
            "moe.down",
            "mixer.in_weight",
        }
    assert [each.filename for each in caught] == [__file__]
    assert drift(model.moe["down"]) < 1e-6 and drift(model.flipped["weight"].T) < 1e-6


def test_mistakes_are_named():
    layer = nn.Linear(5, 3)
    for view in [layer.weight.data, layer.weight.T]:
        with pytest.raises(liestack.Error, match="parameter itself"):
            liestack.make_orthonormal(view)
    with pytest.raises(liestack.Error, match="run the model once"):
        liestack.make_orthogonal(nn.LazyLinear(3))
    with pytest.raises(TypeError, match="one weight"):
        liestack.make_orthogonal(layer, stack=3)
    for wrong in [[2, 1.5], [], 1.5, "3", torch.ones(500), 2**70]:
        for name in ["stack", "determinant"]:
            with pytest.raises(
                TypeError, match=f"^{name} must be (one|a) whole number.*, got .{{1,60}}$"
            ):
                liestack.make_orthogonal(layer.weight, **{name: wrong})
    with pytest.raises(TypeError, match="filter must be a function"):
        liestack.make_orthogonal(layer, ["weight"])
    for arguments in [(nn.LayerNorm(3),), (layer, lambda name: False)]:
        with pytest.raises(liestack.Error, match="no weight to tag"):
            liestack.make_orthogonal(*arguments)


def test_zeros_in_a_model_are_refused_and_it_computes_what_it_did():
    model = nn.Sequential(nn.Linear(8, 2, bias=False), nn.Linear(2, 8, bias=False))
    nn.init.zeros_(model[1].weight)
    before = copy.deepcopy(model.state_dict())
    for tag in [liestack.make_orthonormal, liestack.make_orthogonal]:
        with pytest.raises(liestack.Error, match='"1.weight" of shape .8, 2. has length 0'):
            tag(model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def step_once(model, optimizer=None):
    optimizer = optimizer or liestack.StiefelAdamW(model.parameters(), lr=0.01)
    sum(each.float().sin().sum() for each in model.parameters()).backward()
    optimizer.step()
    return optimizer


def two_layers(dtype=torch.float32):
    return nn.Sequential(nn.Linear(20, 64), nn.Linear(64, 1)).to(dtype)


def test_an_ordinary_start_trains_beside_tagged_weights():
    model = two_layers()
    liestack.make_orthogonal(model[0])
    nn.init.orthogonal_(model[1].weight)
    step_once(model)
    assert abs(model[1].weight.norm() - 1) > 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_reloaded_model_is_refused_until_it_is_tagged_or_untagged(dtype):
    trained = two_layers(dtype)
    liestack.make_orthogonal(trained)
    state = step_once(trained).state_dict()
    weights = copy.deepcopy(trained.state_dict())
    trained.zero_grad()
    step_once(trained)  # So that it is no twin of what was saved.
    for mend in [liestack.make_orthogonal, liestack.untag_orthonormal]:
        model = two_layers(dtype)
        model.load_state_dict(weights)
        with pytest.raises(liestack.Error, match="no parameter of the optimizer is tagged"):
            step_once(model)
        liestack.make_orthogonal(model[1])
        optimizer = liestack.StiefelAdamW(model.parameters())
        optimizer.load_state_dict(saved_and_loaded(state))
        with pytest.raises(liestack.Error, match="the loaded state is that of a tagged weight"):
            step_once(model, optimizer)
        mend(model)
        step_once(model, optimizer)
        is_tagged = mend is liestack.make_orthogonal
        assert liestack.is_tagged_orthogonal(model[0].weight) == is_tagged


def test_the_geometry_follows_the_dense_formula():
    x = liestack.nearest_orthonormal(torch.randn(7, 3, dtype=torch.float64))
    g = torch.randn_like(x)
    end = liestack.geodesic(x, -0.3 * liestack.riemannian_gradient(x, g))
    torch.testing.assert_close(end, torch.matrix_exp(0.3 * (x @ g.T - g @ x.T)) @ x)
    along = x.T @ liestack.project_tangent(x, g)
    torch.testing.assert_close(along, -along.T)
