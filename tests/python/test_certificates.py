"""Bounds and radii of a user's own network, against explicit matrices and a search."""

import copy
import gzip
import itertools
import random
import re
import runpy
import sys
import time
from pathlib import Path

import liestack
import pytest
import torch
from conftest import SEED
from liestack import certified_radius, lipschitz_bound, radius_loss
from liestack.nn import MaxMin, OrthogonalConv2d
from test_convolutions import matrix_of
from torch import nn


def bound_over_norm(layer, shape):
    norm = torch.linalg.matrix_norm(matrix_of(layer, shape), 2).item()
    return lipschitz_bound(nn.Sequential(layer), torch.empty(1, *shape)) / norm


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_plain_convolutions_bound_holds_and_is_within_30_percent():
    draw = random.Random(SEED)
    for trial in range(90):
        axes, groups, stride = 1 + (trial % 3 > 0), draw.choice([1, 2]), draw.choice([1, 1, 2, 3])
        size, dilation = draw.choice(
            [(1, 1), (2, 1), (3, 1), (3, 2), (3, 4), (4, 3), (5, 1), (7, 1)]
        )
        layer = [nn.Conv1d, nn.Conv2d][axes - 1](
            *(groups * draw.randint(1, 2), groups * draw.randint(1, 3), size, stride),
            padding=draw.choice([0, 1, 3, "same" if stride == 1 else 2]),
            padding_mode=draw.choice(["zeros", "zeros", "circular", "reflect", "replicate"]),
            dilation=dilation,
            groups=groups,
        )
        layer.weight.data += draw.choice([0, 1])  # A smoothing kernel feels the border most.
        shape = [layer.in_channels, *(draw.randint(10, 13) for _ in range(axes))]
        assert 1 <= bound_over_norm(layer, shape) <= 1.3, (layer, shape)


def test_a_tag_on_a_kernel_is_not_trusted():
    layer = nn.Conv2d(8, 8, 3, padding=1)
    liestack.make_orthonormal(layer)
    assert lipschitz_bound(nn.Sequential(layer), torch.empty(1, 8, 100, 100)) > 1.3
    ours = OrthogonalConv2d(8, 8, 3)
    ours.filters.data *= 3
    assert lipschitz_bound(nn.Sequential(ours), torch.empty(1, 8, 100, 100)) == pytest.approx(
        3, 1e-5
    )


def normalisation(channels):
    layer = nn.BatchNorm2d(channels).eval()
    for tensor in [layer.weight, layer.bias, layer.running_mean]:
        tensor.data.normal_()
    layer.running_var.uniform_(0.1, 2)
    return layer


def test_each_other_linear_module_has_about_its_norm():
    for layer in [
        *(nn.AvgPool2d(2), nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)),
        *(
            nn.AvgPool2d(2, divisor_override=1),
            nn.AdaptiveAvgPool2d(1),
            nn.AdaptiveAvgPool2d((4, 9)),
        ),
        *(
            nn.PixelUnshuffle(2),
            nn.Flatten(),
            nn.Dropout().eval(),
            nn.Linear(6, 9),
            normalisation(2),
        ),
    ]:
        assert 1 <= bound_over_norm(layer, (2, 6, 6)) < 1.3, layer


def test_each_activations_bound_is_its_largest_slope():
    x = torch.linspace(-12, 12, 240_001, dtype=torch.float64)
    for layer in [
        *(nn.ReLU(True), nn.ReLU6(), nn.Hardtanh(-2, 3), nn.LeakyReLU(-3), nn.ELU(2), nn.CELU(3)),
        *(nn.SELU(), nn.Sigmoid(), nn.Tanh(), nn.Softplus(0.9), nn.Softsign(), nn.LogSigmoid()),
        *(nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Hardswish(), nn.Hardsigmoid()),
        nn.PReLU(init=-2).double(),
    ]:
        slope = (layer(x.clone()).diff() / x.diff()).abs().max().item()
        assert slope - 1e-9 <= lipschitz_bound(nn.Sequential(layer), x[None]) < 1.001 * slope, layer


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def test_a_module_without_a_bound_is_refused_by_name():
    hooked, patched = nn.ReLU(), nn.ReLU()
    hooked.register_forward_hook(lambda _, __, y: 2 * y)
    patched.forward = lambda x: 2 * x
    for layer, reason in [
        (nn.LayerNorm(4), "LayerNorm.* no class"),
        (Doubled(4, 4), "Doubled.* forward of its own"),
        (Residual(nn.ReLU()), "Residual.* forward of its own"),
        (patched, "forward of its own"),
        (hooked, "hooks"),
        (nn.Dropout(), "training mode"),
        (nn.BatchNorm1d(4), "training mode"),
        (nn.BatchNorm1d(4, track_running_stats=False).eval(), "no running statistics"),
        (nn.Softplus(threshold=1), "jumps"),
        (MaxMin(0), "mixes rows"),
        (nn.Flatten(0), "rows of a batch apart"),
    ]:
        for prove in [lipschitz_bound, certified_radius]:
            with pytest.raises(liestack.NotCertifiableError, match=f'"1.0" .*{reason}'):
                prove(nn.Sequential(nn.Tanh(), nn.Sequential(layer)), torch.ones(2, 4))


def share_that_changes_class(model, rows, radii):
    """By a gradient search within `radii` of each row."""
    classes = model(rows).argmax(1, True)
    limits, move = radii.float().view(-1, 1, 1, 1), torch.zeros_like(rows)

    def lengths(each):
        return each.flatten(1).norm(dim=1).view(-1, 1, 1, 1).clamp_min(1e-30)

    for step in range(40):
        logits = model(rows + move.requires_grad_())
        lead = logits.gather(1, classes) - logits.scatter(1, classes, -torch.inf).amax(1, True)
        (slope,) = torch.autograd.grad(lead.sum(), move)
        move = move.detach() - limits / (1 + step / 4) * slope / lengths(slope)
        move = move * (limits / lengths(move)).clamp_max(1)
    return (model(rows + move).argmax(1, True) != classes).float().mean()


def orthogonal_network():
    block = nn.Sequential(OrthogonalConv2d(4, 4, 3), MaxMin())
    head = nn.Linear(64, 3)
    liestack.make_orthonormal(head)
    return nn.Sequential(
        OrthogonalConv2d(1, 4, 2, 2), MaxMin(), block, nn.Flatten(), head, nn.Dropout()
    )


def plain_network():
    first = [nn.Conv2d(1, 4, 3, padding=1), normalisation(4), nn.ELU(inplace=True), nn.AvgPool2d(2)]
    return nn.Sequential(*first, nn.Conv2d(4, 3, 4), nn.Flatten())


@pytest.mark.parametrize("make", [orthogonal_network, plain_network])
def test_the_loss_gives_radii_within_which_no_search_changes_a_class(make):
    model, labels = make().eval(), torch.arange(90) % 3
    rows = 0.35 * torch.randn(3, 1, 8, 8)[labels] + 0.1 * torch.randn(90, 1, 8, 8)
    kind = torch.optim.Adam if make is plain_network else liestack.StiefelAdam
    optimizer = kind(model.parameters(), 0.03)
    for _ in range(80):
        optimizer.zero_grad()
        radius_loss(model, rows, labels, 1.5).backward()
        optimizer.step()
    radii = certified_radius(model, rows)
    assert torch.equal(model(rows).argmax(1), labels) and radii.median() > 0.4  # At best about 2.
    assert share_that_changes_class(model, rows, radii) == 0
    assert share_that_changes_class(model, rows, 5 * radii) > 0.5


def test_a_radius_allows_for_the_rounding_of_rows_with_a_large_offset():
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.Flatten(), nn.Linear(8, 2))
    model[0].weight.data -= model[0].weight.mean((2, 3), keepdim=True)
    model[2].bias.data = -model[2].weight.detach() @ model[0].bias.detach().repeat_interleave(4)
    rows = torch.randn(2000, 1, 3, 3, dtype=torch.float64) + 1e7
    radii, rounded = certified_radius(model, rows), model(rows.float()).argmax(1)
    is_wrong = model.double()(rows).argmax(1) != rounded
    assert is_wrong.any() and not radii[is_wrong].any()
    assert certified_radius(model, rows)[is_wrong].all()


def test_the_example_trains_and_certifies_both_of_its_networks(tmp_path, monkeypatch, capsys):
    labels = torch.arange(50, dtype=torch.uint8) % 10
    images = torch.randint(256, (10, 784), dtype=torch.uint8)[labels.long()]
    for part in ["train", "t10k"]:
        for name, header, values in [("images-idx3", 16, images), ("labels-idx1", 8, labels)]:
            content = gzip.compress(bytes(header) + values.numpy().tobytes())
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(content)
    monkeypatch.setattr(time, "monotonic", itertools.count().__next__)  # A second for each step.
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "--seconds", "25"])
    runpy.run_path(
        Path(__file__).parents[2] / "examples/certified_convolutions.py", None, "__main__"
    )
    figures = re.findall(r"bound (\S+), .* (\S+)% certified", capsys.readouterr().out)
    assert [float(bound) < 1.0001 and float(share) >= 70 for bound, share in figures] == [
        True,
        True,
    ]


def test_softplus_is_certified_only_where_it_neither_overflows_nor_jumps():
    with pytest.raises(liestack.NotCertifiableError, match="overflows"):
        lipschitz_bound(nn.Softplus(100, threshold=100), torch.ones(1, 1))
    network = nn.Sequential(nn.Softplus(), nn.Linear(1, 2)).double()
    network[1].weight.data = torch.tensor([[1.0], [0.0]]).double()
    network[1].bias.data = torch.tensor([0, 20 + 1e-9], dtype=torch.float64)
    assert certified_radius(network, torch.full((1, 1), 20.0)) == 0


def test_a_bound_is_the_same_in_inference_mode_and_at_any_scale():
    layer, x = nn.Conv2d(2, 2, 3, stride=(2,)).double(), torch.zeros(1, 2, 5, 5)
    bound = lipschitz_bound(layer, x)
    with torch.inference_mode():
        assert lipschitz_bound(layer, x) == bound
    for scale in [2.0**-600, 2.0**600]:
        scaled = copy.deepcopy(layer)
        scaled.weight.data *= scale
        assert lipschitz_bound(scaled, x) / scale == pytest.approx(bound)


def test_a_bound_follows_the_padding_that_torch_applies():
    layer = nn.Conv2d(1, 1, 3, padding=2, padding_mode="replicate")
    layer.weight.data.fill_(1)
    layer.padding = (0, 0)
    assert 1 <= bound_over_norm(layer, [1, 10, 10]) <= 1.3


@pytest.mark.parametrize(
    "modules",
    [
        [nn.Unflatten(0, (1, -1)), nn.AvgPool2d((3, 1), 1, (1, 0)), nn.Flatten(0, 1)],
        [nn.BatchNorm1d(2, eps=1e-60).eval().apply(lambda m: m.running_var.zero_())],
    ],
)
def test_mixed_rows_and_a_division_by_zero_are_refused(modules):
    with pytest.raises(liestack.NotCertifiableError):
        certified_radius(nn.Sequential(*modules), torch.eye(2))
