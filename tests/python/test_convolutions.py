"""liestack.nn's modules, against the explicit matrices of their operators."""

import copy
import io
import random

import liestack
import pytest
import torch
from conftest import SEED
from liestack.nn import MaxMin, OrthogonalConv1d, OrthogonalConv2d
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode


def matrix_of(layer, shape):
    """The linear part of `layer` for inputs of that `shape`, in float64."""
    units = torch.eye(torch.Size(shape).numel()).view(-1, *shape)
    with torch.no_grad():
        exact = copy.deepcopy(layer).double()
        return (exact(units.double()) - exact(0 * units[:1].double())).flatten(1)


def random_arguments(draw, axes):
    groups = draw.choice([1, 1, 2, 3])
    return {
        "in_channels": groups * draw.randint(1, 4),
        "out_channels": groups * draw.randint(1, 11),
        "kernel_size": [draw.randint(1, 5) for _ in range(axes)],
        "stride": [draw.choice([1, 1, 2, 3]) for _ in range(axes)],
        "dilation": [draw.choice([1, 1, 2, 3]) for _ in range(axes)],
        "groups": groups,
        "bias": draw.random() < 0.5,
    }


def train(model, x, steps=3):
    optimizer = liestack.StiefelAdam(model.parameters(), 0.05)
    for _ in range(steps):
        optimizer.zero_grad()
        model(x).sin().square().sum().backward()
        optimizer.step()


def test_a_trained_layer_is_orthogonal_and_a_refused_one_could_not_be():
    draw, refused = random.Random(SEED), 0
    for trial in range(150):
        axes = 1 + trial % 2
        kind, plain = [(OrthogonalConv1d, nn.Conv1d), (OrthogonalConv2d, nn.Conv2d)][axes - 1]
        arguments = random_arguments(draw, axes)
        outputs = [draw.randint(1, 3) for _ in range(axes)]
        sizes = [count * stride for count, stride in zip(outputs, arguments["stride"], strict=True)]
        try:
            layer = kind(**arguments)
        except liestack.Error as error:
            # No kernel of that shape has the full rank, on a torus that is large enough to tell.
            assert "would skip pixels" in str(error)
            refused += 1
            free = plain(**arguments)
            free.register_forward_pre_hook(lambda _, x, axes=axes: x[0].repeat(1, 1, *[12] * axes))
            matrix = matrix_of(free, [free.in_channels, *(2 * s for s in free.stride)])
            full = min(len(matrix), arguments["out_channels"] * 2**axes)
            assert torch.linalg.matrix_rank(matrix) < full, arguments
            continue
        x = torch.randn(2, layer.in_channels, *sizes)
        train(layer, x)
        assert layer(x).shape == (2, layer.out_channels, *outputs), arguments
        assert layer.weight.shape == plain(**arguments).weight.shape
        assert (torch.linalg.svdvals(matrix_of(layer, x.shape[1:])) - 1).abs().max() < 1e-5, (
            arguments
        )

        with_zeros = kind(**arguments, padding_mode="zeros", padding=draw.choice(["same", 7]))
        ragged = [layer.in_channels, *(size + 1 for size in sizes)]
        assert torch.linalg.matrix_norm(matrix_of(with_zeros, ragged), 2) < 1 + 1e-5, arguments
    assert 0 < refused < 75


@pytest.mark.parametrize("mode", ["circular", "zeros"])
@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(3, 1, 1), (4, 1, "same"), (3, 2, 1), (2, 2, 0)]
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_it_equals_torchs_convolution_with_its_kernel(mode, size, stride, padding):
    ours = OrthogonalConv2d(4, 6, size, stride, padding_mode=mode)
    torchs = nn.Conv2d(4, 6, size, stride, padding, padding_mode=mode)
    torchs.load_state_dict({"weight": ours.weight, "bias": ours.bias.detach().normal_()})
    x = torch.randn(3, 4, 6, 8)
    torch.testing.assert_close(ours(x), torchs(x))
    torch.testing.assert_close(ours(x[0]), torchs(x[0]))


def test_a_wide_layer_trains_as_its_kernel_would_without_composing_it():
    draw = random.Random(SEED)
    for trial in range(24):
        axes, groups = 1 + trial % 2, draw.choice([1, 1, 2])
        layer = [OrthogonalConv1d, OrthogonalConv2d][axes - 1](
            *(groups * draw.randint(60, 70) for _ in range(2)),
            kernel_size=[draw.randint(3, 4), draw.randint(1, 3)][:axes],
            dilation=[draw.randint(1, 3) for _ in range(axes)],
            groups=groups,
            bias=trial % 3 > 0,
        ).double()
        for bias in [layer.bias] if trial % 3 else []:
            nn.init.normal_(bias)
        batch = draw.choice([[], [1], [2]])
        x = torch.randn(*batch, layer.in_channels, *[draw.randint(1, 7), 2][:axes]).double()
        inputs = [x.requires_grad_(), *layer.parameters()]
        with torch.profiler.profile() as profile:
            quick = layer(x)
        assert all("conv" not in event.name for event in profile.events() if "aten" in event.name)
        with torch.autocast("cpu"):  # This asks for the kernel, and leaves float64 as it is.
            composed = layer(x)
        assert quick.is_contiguous()
        torch.testing.assert_close(quick, composed)
        torch.testing.assert_close(
            *(torch.autograd.grad(y.sin().sum(), inputs) for y in [quick, composed])
        )


def test_a_wide_layer_in_training_behaves_as_torchs_convolution_does():
    layer, x = OrthogonalConv2d(64, 64, 3), torch.randn(2, 64, 4, 4, requires_grad=True)
    expected = torch.autograd.grad((x + layer(x)).square().sum(), layer.shifts)
    residual = x.contiguous(memory_format=torch.channels_last)
    residual += layer(residual)
    torch.testing.assert_close(
        torch.autograd.grad(residual.square().sum(), layer.shifts), expected, rtol=0, atol=1e-3
    )

    recomputed = checkpoint(layer, x, use_reentrant=False)
    with FlopCounterMode(display=False):
        recomputed.square().sum().backward()
    torch.testing.assert_close(x.grad, 2 * x, rtol=0, atol=1e-4)

    for bias in [torch.zeros(4, 64), torch.zeros(64, dtype=torch.float64)]:
        layer.bias = nn.Parameter(bias)
        with pytest.raises(RuntimeError, match="bias"):
            layer(x)


def test_what_would_stretch_is_refused_with_the_reason():
    for make, reason in [
        (lambda: OrthogonalConv2d(4, 4, 3, padding=2), "repeat outputs"),
        (lambda: OrthogonalConv2d(4, 8, 3, padding="valid"), "drop outputs"),
        (lambda: OrthogonalConv2d(4, 4, 3, padding_mode="reflect"), "repeat pixels"),
        (lambda: OrthogonalConv2d(4, 6, 3, groups=4), "multiples of groups"),
        (lambda: OrthogonalConv2d(4, 4, 0), "kernel_size must be at least 1"),
        (lambda: OrthogonalConv2d(4, 4, 3, 2)(torch.ones(1, 4, 7, 8)), "divides the input's size"),
    ]:
        with pytest.raises(liestack.Error, match=reason):
            make()


def test_the_kept_kernel_follows_every_change_of_a_parameter():
    layer, x = OrthogonalConv2d(4, 4, 3, bias=False), torch.randn(2, 4, 5, 5)
    with torch.inference_mode(), torch.autocast("cpu"):
        layer(x)
    with torch.no_grad():
        before = layer(x)
        layer.filters.data.neg_()
        assert torch.equal(layer(x), -before)
    assert torch.equal(layer(x), -before)
    layer.requires_grad_(False)(x.requires_grad_()).square().sum().backward()
    torch.testing.assert_close(x.grad, 2 * x)


def network():
    first = OrthogonalConv2d(1, 9, 4, 2)
    return nn.Sequential(
        first, MaxMin(), OrthogonalConv2d(9, 6, 3, groups=3), nn.Flatten(), nn.Linear(96, 3)
    )


def test_copies_and_files_keep_the_values_and_the_tags():
    model, x = network(), torch.randn(2, 1, 8, 8)
    assert liestack.make_orthogonal(model)[-1] == "4.weight"
    file = io.BytesIO()
    torch.save(model, file)
    loaded = network()
    liestack.make_orthogonal(loaded)
    loaded.load_state_dict(model.state_dict())
    twins = [
        copy.deepcopy(model),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
        loaded,
    ]
    for each in [model, *twins]:
        train(each, x)
        assert torch.equal(each(x), model(x))
        assert liestack.lipschitz_bound(each[:3], x) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("way", ["compile", "export", "trace", "script"])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit")
def test_a_compiled_or_exported_network_has_the_same_values_and_gradients(way):
    if way in ["trace", "script"] and not hasattr(torch.jit, way):
        pytest.skip("this PyTorch has no TorchScript")
    model, example, x = network(), torch.randn(2, 1, 8, 8), torch.randn(2, 1, 8, 8)
    twin = copy.deepcopy(model)
    made = {
        "compile": lambda: torch.compile(twin, backend="aot_eager", fullgraph=True),
        "export": lambda: torch.export.export(twin, (example,)).module(),
        "trace": lambda: torch.jit.trace(twin, example),
        "script": lambda: torch.jit.script(twin),
    }[way]()
    results = []
    for each in [model, made]:
        results.append([y := each(x), torch.autograd.grad(y.sin().sum(), list(each.parameters()))])
    torch.testing.assert_close(*results)
    assert way != "trace" or "liestack::" not in str(made.inlined_graph)


@pytest.mark.parametrize(("shape", "dim"), [((3, 6), 1), ((2, 5, 4, 3), 1), ((2, 3, 8), -1)])
def test_max_min_sorts_neighbouring_channels(shape, dim):
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    expected = torch.cat([pair.sort(dim, descending=True)[0] for pair in x.split(2, dim)], dim)
    assert torch.equal(MaxMin(dim)(x), expected)
    assert torch.autograd.gradcheck(MaxMin(dim), x)


@pytest.mark.parametrize("tag", [liestack.make_orthonormal, liestack.make_orthogonal])
def test_tagging_a_model_gives_a_convolution_back_the_tags_that_it_lost(tag):
    layer = OrthogonalConv2d(2, 16, 3, stride=2, groups=2)
    layer.load_state_dict({k: v.clone() for k, v in layer.state_dict().items()}, assign=True)
    assert tag(layer) == ["filters", "shifts", "lift"]
    optimizer = liestack.StiefelAdam(layer.parameters(), 0.1)
    layer(torch.randn(3, 2, 4, 4)).sin().sum().backward()
    optimizer.step()
    values = torch.linalg.svdvals(matrix_of(layer, [2, 4, 4]))
    assert (values - 1).abs().max() < 1e-5


def test_tagging_a_model_brings_back_a_convolution_that_has_drifted():
    layer = OrthogonalConv2d(4, 4, 3)
    for parameter in layer.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    liestack.make_orthonormal(layer)
    assert (torch.linalg.svdvals(matrix_of(layer, [4, 3, 3])) - 1).abs().max() < 1e-5


def test_its_attributes_make_the_ordinary_convolution_and_cannot_change():
    layer, x = OrthogonalConv2d(2, 4, 3, stride=2), torch.randn(3, 2, 6, 6)
    plain = nn.Conv2d(2, 4, 3, layer.stride, layer.padding, padding_mode=layer.padding_mode)
    plain.weight.data, plain.bias.data = layer.weight, layer.bias
    torch.testing.assert_close(plain(x), layer(x))
    with pytest.raises(AttributeError, match="fixed"):
        layer.stride = (1, 1)


def test_empty_axes_and_complex_numbers_are_refused():
    with pytest.raises(liestack.Error, match="without pixels"):
        OrthogonalConv1d(2, 2, 3)(torch.zeros(1, 2, 0))
    with pytest.raises(liestack.Error, match="real"):
        OrthogonalConv1d(2, 2, 3, dtype=torch.cfloat)(torch.zeros(1, 2, 4, dtype=torch.cfloat))
