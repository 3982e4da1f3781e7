"""Certificates for a `Sequential`. This names each module to the core, which has the bounds."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import parametrize

from liestack import _core
from liestack.nn import MaxMin, OrthogonalConv1d, OrthogonalConv2d, for_each_axis, padding_as_list

_ACTIVATIONS = (
    *(nn.ReLU, nn.ReLU6, nn.Hardtanh, nn.LeakyReLU, nn.ELU, nn.CELU, nn.SELU, nn.Sigmoid),
    *(nn.Tanh, nn.Softplus, nn.Softsign, nn.LogSigmoid, nn.GELU, nn.SiLU, nn.Mish),
    *(nn.Hardswish, nn.Hardsigmoid),
)
_PARAMETERS = {
    nn.LeakyReLU: "negative_slope",
    nn.ELU: "alpha",
    nn.CELU: "alpha",
    nn.Softplus: "beta",
}
_DROPOUTS = (
    nn.Dropout,
    nn.Dropout1d,
    nn.Dropout2d,
    nn.Dropout3d,
    nn.AlphaDropout,
    nn.FeatureAlphaDropout,
)


def _activation(module: Any) -> _core.Link:
    kind = _known_class(module)
    parameter = getattr(module, _PARAMETERS[kind]) if kind in _PARAMETERS else 0
    return _core.activation_link(kind.__name__, module.forward, parameter)


def _batch_norm(m: Any) -> _core.Link:
    return _core.batch_norm_link(m.weight, m.bias, m.running_mean, m.running_var, m.eps, m.training)


def _convolution(m: Any) -> _core.Link:
    axes = len(m.kernel_size)
    stride, dilation, padding = (
        sizes[0] if isinstance(sizes, tuple) and len(sizes) == 1 else sizes
        for sizes in (m.stride, m.dilation, m.padding)
    )
    return _core.convolution_link(
        m.weight,
        m.bias,
        for_each_axis("stride", stride, axes),
        for_each_axis("dilation", dilation, axes),
        m.groups,
        m.padding_mode,
        padding_as_list(padding, axes),
        m._reversed_padding_repeated_twice,  # Unless it pads with zeros, torch goes by this.
    )


_MAKERS: dict[tuple[Any, ...], Callable[[Any], _core.Link]] = {
    _ACTIVATIONS: _activation,
    (nn.PReLU,): lambda m: _core.prelu_link(m.weight),
    (MaxMin,): lambda m: _core.max_min_link(m.dim),
    (nn.Identity,): lambda m: _core.identity_link(False),
    _DROPOUTS: lambda m: _core.identity_link(m.training),
    (nn.Flatten, nn.Unflatten, nn.PixelShuffle, nn.PixelUnshuffle): lambda m: (
        _core.rearranging_link(m.forward)
    ),
    (nn.AvgPool1d, nn.AvgPool2d, nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d): lambda m: (
        _core.averaging_link(m.forward)
    ),
    (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d): _batch_norm,
    (nn.Linear,): lambda m: _core.linear_link(m.weight, m.bias),
    (nn.Conv1d, nn.Conv2d, nn.Conv3d): _convolution,
    (OrthogonalConv1d, OrthogonalConv2d): lambda m: m._convolution().link(
        m.filters, m.shifts, m.lift, m.bias
    ),
}
_MAKER_OF = {kind: make for kinds, make in _MAKERS.items() for kind in kinds}

# What a derived class may replace without changing what the module computes.
_HARMLESS = {
    "__init__",
    "reset_parameters",
    "extra_repr",
    "__repr__",
    "__getstate__",
    "__setstate__",
}
_HOOKS = ["forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks"]


def _known_class(module: nn.Module) -> Any:
    return next((k for k in type(module).__mro__ if k in _MAKER_OF or k is nn.Sequential), None)


def _flaw_of(module: nn.Module) -> str | None:
    kind = _known_class(module)
    if kind is None:
        return "is of no class that liestack knows"
    for owner in [module, *(each for each in type(module).__mro__ if each not in kind.__mro__)]:
        for name in vars(owner).keys() - _HARMLESS:
            if callable(getattr(kind, name, None)):
                return f"has a {name} of its own"
    if any(getattr(module, f"_{h}") or getattr(nn.modules.module, f"_global_{h}") for h in _HOOKS):
        return "has hooks, which could change what it computes"
    if any(type(p) not in (Tensor, nn.Parameter) for p in module.parameters(recurse=False)):
        return "has a parameter that is no plain tensor"
    return None


def _links(module: Any, path: str, is_proof: bool) -> Iterator[_core.Link]:
    name = f'"{path}" ({type(module).__name__})' if path else type(module).__name__
    if flaw := _flaw_of(module):
        _core.refuse_module(name, flaw)
    is_parametrized = parametrize.is_parametrized(module)
    if is_proof and is_parametrized and any(each.training for each in module.modules()):
        _core.refuse_module(name, "is parametrized and in training mode: call eval() first")
    if isinstance(module, nn.Sequential):
        for key, child in module._modules.items():
            yield from _links(child, f"{path}.{key}" if path else key, is_proof)
        return
    if isinstance(module, nn.Softplus):
        _core.check_softplus(name, module.threshold)
    link = _MAKER_OF[_known_class(module)](module)
    link.name, link.forward = name, module.forward
    yield link


def _chain_of(network: nn.Module, inputs: Tensor, is_proof: bool = True) -> list[_core.Link]:
    if not isinstance(inputs, Tensor):
        raise TypeError(f"pass the inputs as a tensor, got a {type(inputs).__name__}")
    if not isinstance(network, nn.Module):
        raise TypeError(f"pass a torch.nn.Sequential, got a {type(network).__name__}")
    return list(_links(network, "", is_proof))


def _tensors_in(network: nn.Module) -> list[Tensor]:
    return [*network.parameters(), *network.buffers()]


def lipschitz_bound(network: nn.Module, example: Tensor) -> float:
    """A bound on how far a `Sequential` stretches the Euclidean distance between two inputs.

    They are shaped like the rows of the batch `example`. Each layer is measured, and no tag is
    trusted. A module without a known bound raises a `NotCertifiableError` that names it.
    """
    return _core.bound_of_chain(_chain_of(network, example), _tensors_in(network), example)


def certified_radius(classifier: nn.Module, inputs: Tensor) -> Tensor:
    """For each row, a Euclidean distance within which no change of it changes its class.

    It is float64, allows for all rounding, and is 0 where nothing can be proven.
    """
    return _core.radii_of_chain(_chain_of(classifier, inputs), _tensors_in(classifier), inputs)


def radius_loss(
    classifier: nn.Module, inputs: Tensor, labels: Tensor, radius: float, softness: float = 0.25
) -> Tensor:
    """Runs `classifier`, and gives a mean loss that asks for a certified radius of `radius`.

    It goes from steep to flat over the share `softness` of that. Layers without an orthonormal
    tag are measured in each call, which is slow.
    """
    chain = _chain_of(classifier, inputs, is_proof=False)
    return _core.loss_of_chain(chain, inputs, labels, radius, softness)
