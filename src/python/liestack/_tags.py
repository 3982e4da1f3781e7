"""Tags for tensors and modules. The core holds them, and this makes them follow Python's copies."""

import inspect
import operator
import reprlib
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, SupportsIndex, overload

import torch
from torch import Tensor, nn

from liestack import _core
from liestack._core import LayerKind
from liestack._errors import Error

Filter = Callable[[str], bool] | Callable[[str, Tensor], bool]


def is_sharded(tensor: Tensor) -> bool:
    """Whether it is a part of a parameter that FSDP or tensor parallelism has spread over ranks."""
    return (
        hasattr(tensor, "device_mesh")
        or getattr(tensor, "_fsdp_flattened", False)
        or getattr(tensor, "_is_flat_param", False)
    )


def _check_is_whole(weight: Tensor, name: str) -> None:
    if is_sharded(weight):
        raise Error(f"{name} is sharded, and a shard cannot keep the whole matrix orthogonal")


def _with_tag(weight: Tensor, tag: str) -> Tensor:
    _core.write_tag(weight, tag)
    # `copy` and `pickle` look these up on the instance, so the weight can keep its type.
    weak = weakref.ref(weight)
    vars(weight).update(
        __deepcopy__=partial(_deep_copy, weak), __reduce_ex__=partial(_reduce, weak)
    )
    return weight


def _plain_twin(weight: Tensor) -> Tensor:
    twin = weight.detach().requires_grad_(weight.requires_grad)
    if isinstance(weight, nn.Parameter):
        twin = type(weight)(twin, weight.requires_grad)
    vars(twin).update((k, v) for k, v in vars(weight).items() if not k.startswith("__"))
    return twin


def _deep_copy(weak: Callable[[], Any], memo: dict[int, Any]) -> Tensor:
    weight = weak()
    twin = _plain_twin(weight)
    memo[id(memo), id(twin)] = twin  # type: ignore[index]  # Its id must not be used again.
    return _with_tag(twin.__deepcopy__(memo), _core.read_tag(weight))


def _reduce(weak: Callable[[], Any], protocol: SupportsIndex) -> tuple[Any, ...]:
    return _with_tag, (_plain_twin(weak()), _core.read_tag(weak()))


torch.serialization.add_safe_globals([_with_tag])


def _keep_tag(weight: Tensor) -> None:
    _with_tag(weight, _core.read_tag(weight))


def _layout_of(layer: nn.Module) -> tuple[LayerKind, int]:
    if isinstance(layer, nn.modules.conv._ConvNd):
        kind = LayerKind.TRANSPOSED_CONVOLUTION if layer.transposed else LayerKind.CONVOLUTION
        return kind, layer.groups
    if isinstance(layer, nn.LSTM | nn.LSTMCell):
        return LayerKind.RECURRENT, 4
    if isinstance(layer, nn.GRU | nn.GRUCell):
        return LayerKind.RECURRENT, 3
    if isinstance(layer, nn.RNN | nn.RNNCell):
        return LayerKind.RECURRENT, 1
    if isinstance(layer, nn.MultiheadAttention):
        return LayerKind.ATTENTION, layer.num_heads
    return LayerKind.LINEAR if isinstance(layer, nn.Linear) else LayerKind.OTHER, 1


def _on_name_and_weight(filter: Callable[..., bool] | None) -> Callable[[str, Tensor], bool]:
    if filter is None:
        return lambda name, weight: True
    if not callable(filter):
        raise TypeError(f"filter must be a function of a weight's name, got {reprlib.repr(filter)}")
    try:
        inspect.signature(filter).bind("name")
    except TypeError:
        return lambda name, weight: bool(filter(name, weight))
    return lambda name, weight: bool(filter(name))


def _tag_module(module: nn.Module, has_lengths: bool, filter: Filter | None) -> list[str]:
    listed = [
        (name, parameter, *_layout_of(layer))
        for path, layer in module.named_modules()
        for name, parameter in layer.named_parameters(prefix=path, recurse=False)
    ]
    wants = _on_name_and_weight(filter)
    for name, parameter, *_ in listed:
        if nn.parameter.is_lazy(parameter):
            raise Error(f"{name} has no shape yet: run the model once before tagging it")
        if is_sharded(parameter) and wants(name, parameter):
            _check_is_whole(parameter, name)
    whole = [each for each in listed if not is_sharded(each[1])]
    names = _core.tag_weights(whole, has_lengths, wants)
    for name in names:
        _keep_tag(module.get_parameter(name))
    return names


def _whole_number(name: str, value: Any) -> int | None:
    if value is None:
        return None
    with suppress(TypeError):
        if abs(number := operator.index(value)) < 2**63:
            return number
    raise TypeError(f"{name} must be one whole number, got {reprlib.repr(value)}")


def _tag(
    target: Tensor | nn.Module,
    has_lengths: bool,
    filter: Filter | None,
    stack: int | None,
    determinant: int | None,
) -> list[str] | None:
    if isinstance(target, nn.Module):
        if stack is not None or determinant is not None:
            raise TypeError("stack and determinant are for one weight, not for a module")
        return _tag_module(target, has_lengths, filter)
    if not isinstance(target, Tensor) or filter is not None:
        raise TypeError("pass a module and any filter, or else one weight")
    _check_is_whole(target, "the weight")
    with suppress(ValueError, RuntimeError):  # An array is no sign.
        if determinant is not None and determinant in (1, -1):  # Also as a float, from `sign`.
            determinant = int(determinant)
    _core.tag(
        target,
        has_lengths,
        _whole_number("stack", stack),
        _whole_number("determinant", determinant),
    )
    _keep_tag(target)
    return None


@overload
def make_orthogonal(target: nn.Module, filter: Filter | None = None) -> list[str]: ...
@overload
def make_orthogonal(
    target: Tensor, *, stack: int | None = None, determinant: int | None = None
) -> None: ...
def make_orthogonal(
    target: Tensor | nn.Module,
    filter: Filter | None = None,
    *,
    stack: int | None = None,
    determinant: int | None = None,
) -> list[str] | None:
    """Makes the rows of weights orthogonal, in place, and tags them for the Stiefel optimizers.

    Each row keeps its length, which is then learnt. (In a tall matrix, read columns for rows.)

    For a module, it takes the weights of linear, convolutional, recurrent and attention layers for
    which `filter(name)` or `filter(name, weight)` holds, and returns their names. One weight holds
    `stack` matrices, and square ones get a `determinant` of that sign.
    """
    return _tag(target, True, filter, stack, determinant)


@overload
def make_orthonormal(target: nn.Module, filter: Filter | None = None) -> list[str]: ...
@overload
def make_orthonormal(
    target: Tensor, *, stack: int | None = None, determinant: int | None = None
) -> None: ...
def make_orthonormal(
    target: Tensor | nn.Module,
    filter: Filter | None = None,
    *,
    stack: int | None = None,
    determinant: int | None = None,
) -> list[str] | None:
    """As `make_orthogonal`, but every row has length 1."""
    return _tag(target, False, filter, stack, determinant)


def untag_orthonormal(weight: Tensor | nn.Module) -> None:
    """Removes either tag, and marks the weight, or each matrix of a module, as meant to be free."""
    if isinstance(weight, nn.Module):
        shaped = (each for each in weight.parameters() if not nn.parameter.is_lazy(each))
        weights: list[Tensor] = [each for each in shaped if each.dim() >= 2]
    elif isinstance(weight, Tensor):
        weights = [weight]
    else:
        raise TypeError(f"pass a module or one weight, got a {type(weight).__name__}")
    for each in weights:
        _core.untag(each)
        _keep_tag(each)


def copy_orthonormal_tags(sources: Iterable[Tensor], targets: Iterable[Tensor]) -> None:
    """Gives each of `targets` the tag, or the lack of one, of its counterpart in `sources`."""
    targets = list(targets)
    _core.copy_tags(list(sources), targets)
    for target in filter(_core.read_tag, targets):
        _keep_tag(target)
