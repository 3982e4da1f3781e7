"""Tags for tensors and modules. The core holds them, and this makes them follow Python's copies."""

import inspect
import operator
import reprlib
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, SupportsIndex, overload

import torch
from torch import Tensor, nn

from liestack import _core, _fsdp, _ranks
from liestack._core import LayerKind
from liestack._errors import Error
from liestack._ranks import is_sharded

Filter = Callable[[str], bool] | Callable[[str, Tensor], bool]
Stack = int | Sequence[int] | None


def _with_tag(weight: Tensor, tag: str) -> Tensor:
    _fsdp.follow_into_shards()
    if is_sharded(weight):
        _fsdp.tag_shards(weight, tag)
        return weight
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


def _layout_of(layer: Any, parameter_name: str) -> tuple[LayerKind, int]:
    if hasattr(layer, "_orthonormal_stacks"):
        return LayerKind.ORTHONORMAL_FACTORS, layer._orthonormal_stacks().get(parameter_name, 0)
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
    experts = (value for name, value in vars(layer).items() if name.endswith("num_experts"))
    return _kind_of(layer), next((count for count in experts if type(count) is int), 1)


def _kind_of(layer: nn.Module) -> LayerKind:
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag | nn.LayerNorm | nn.RMSNorm):
        return LayerKind.LEFT_ALONE
    if isinstance(layer, nn.Bilinear):
        return LayerKind.BILINEAR
    # A square matrix does not show which side is the outputs, but Hugging Face's layers say so.
    if "nf" in vars(layer) or getattr(layer, "is_transposed", None) is True:
        return LayerKind.UNKNOWN_TRANSPOSED
    weight = dict(layer.named_parameters(recurse=False)).get("weight")
    sizes = getattr(layer, "out_features", None), getattr(layer, "in_features", None)
    if isinstance(layer, nn.Linear) or (weight is not None and weight.shape == sizes):
        return LayerKind.LINEAR
    return LayerKind.UNKNOWN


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


def _carry_out(taggings: list[_core.Tagging], warning: str = "") -> None:
    """Changes no weight on any rank unless all can be tagged. One rank moves each sharded one."""
    weights = [tagging.weight for tagging in taggings]
    owners, parcels = _ranks.Owners(), {}
    for tagging, weight in zip(taggings, weights, strict=True):
        if is_sharded(weight):
            tagging.weight = _ranks.local_part(weight)
            if sharding := _ranks.Sharding.of(weight, tagging.name or "the weight"):
                owner = owners.choose(weight, sharding)
                parcels[tagging] = _ranks.Parcel(sharding, owner, weight.shape, tagging.weight)
    _ranks.gather(list(parcels.values()))
    for tagging, parcel in parcels.items():
        if parcel.whole is not None:
            tagging.weight = parcel.whole
    own = [each for each in taggings if each not in parcels or parcels[each].whole is not None]
    failure = None
    try:
        for tagging in own:
            tagging.check()
        if warning:
            warnings.warn(warning, stacklevel=5)
    except Exception as error:
        failure = error
    _ranks.raise_on_all(failure, filter(is_sharded, weights))
    for tagging in own:
        tagging.move()
    _ranks.scatter(list(parcels.values()))
    for tagging, weight in zip(taggings, weights, strict=True):
        tagging.weight = weight
        tagging.tag()
        _keep_tag(weight)


def _tag_module(module: nn.Module, has_lengths: bool, filter: Filter | None) -> list[str]:
    _fsdp.reshard(module)
    wants = _on_name_and_weight(filter)
    for name, parameter in module.named_parameters():
        if nn.parameter.is_lazy(parameter):
            raise Error(f"{name} has no shape yet: run the model once before tagging it")
        _fsdp.refuse_flattened(parameter)
    listed = [
        (name, parameter, *_layout_of(layer, name.rpartition(".")[2]))
        for path, layer in module.named_modules()
        for name, parameter in layer.named_parameters(prefix=path, recurse=False)
    ]
    taggings, warning = _core.choose_taggings(listed, has_lengths, wants)
    _carry_out(taggings, warning)
    return [tagging.name for tagging in taggings]


def _whole_number(value: Any) -> int:
    if abs(number := operator.index(value)) >= 2**63:
        raise TypeError
    return number


def _as_stack(stack: Any) -> int | list[int] | None:
    with suppress(TypeError):
        if isinstance(stack, list | tuple) and stack:
            return [_whole_number(size) for size in stack]
        return None if stack is None else _whole_number(stack)
    raise TypeError(f"stack must be a whole number or a list of them, got {reprlib.repr(stack)}")


def _as_sign(determinant: Any) -> int | None:
    with suppress(ValueError, RuntimeError):  # An array is no sign.
        if determinant is not None and determinant in (1, -1):  # Also as a float, from `sign`.
            return int(determinant)
    with suppress(TypeError):
        return None if determinant is None else _whole_number(determinant)
    raise TypeError(f"determinant must be one whole number, got {reprlib.repr(determinant)}")


def _tag(
    target: Tensor | nn.Module,
    has_lengths: bool,
    filter: Filter | None,
    stack: Stack,
    transposed: bool | None,
    determinant: int | None,
) -> list[str] | None:
    if isinstance(target, nn.Module):
        if any(option is not None for option in (stack, transposed, determinant)):
            raise TypeError("stack, transposed and determinant are for one weight, not a module")
        return _tag_module(target, has_lengths, filter)
    if not isinstance(target, Tensor) or filter is not None:
        raise TypeError("pass a module and any filter, or else one weight")
    if not isinstance(transposed, bool | None):
        raise TypeError(f"transposed must be True or False, got {reprlib.repr(transposed)}")
    _fsdp.refuse_flattened(target)
    options = _as_stack(stack), transposed, _as_sign(determinant)
    _carry_out([_core.Tagging(target, has_lengths, *options)])
    return None


@overload
def make_orthogonal(target: nn.Module, filter: Filter | None = None) -> list[str]: ...
@overload
def make_orthogonal(
    target: Tensor,
    *,
    stack: Stack = None,
    transposed: bool | None = None,
    determinant: int | None = None,
) -> None: ...
def make_orthogonal(
    target: Tensor | nn.Module,
    filter: Filter | None = None,
    *,
    stack: Stack = None,
    transposed: bool | None = None,
    determinant: int | None = None,
) -> list[str] | None:
    """Makes the rows of weights orthogonal, in place, and tags them for the Stiefel optimizers.

    Each row keeps its length, which is then learnt. (In a tall matrix, read columns for rows.)
    A weight that is not orthogonal yet changes, so this can ruin a pretrained model. To fine-tune
    one, see examples/orthogonal_fine_tuning.py.

    For a module, it takes the weights of linear, convolutional, recurrent, attention and expert
    layers for which `filter(name)` or `filter(name, weight)` holds, and returns their names. One
    weight holds `stack` matrices, or blocks with those numbers of rows. It is `transposed` if it
    is stored as [in, out]. Square matrices get a `determinant` of that sign.
    """
    return _tag(target, True, filter, stack, transposed, determinant)


@overload
def make_orthonormal(target: nn.Module, filter: Filter | None = None) -> list[str]: ...
@overload
def make_orthonormal(
    target: Tensor,
    *,
    stack: Stack = None,
    transposed: bool | None = None,
    determinant: int | None = None,
) -> None: ...
def make_orthonormal(
    target: Tensor | nn.Module,
    filter: Filter | None = None,
    *,
    stack: Stack = None,
    transposed: bool | None = None,
    determinant: int | None = None,
) -> list[str] | None:
    """As `make_orthogonal`, but every row has length 1."""
    return _tag(target, False, filter, stack, transposed, determinant)


def orthogonality_error(weight: Tensor) -> float:
    """max |XᴴX − I| over the weight's matrices, with any learnt lengths taken out.

    For a sharded weight, every rank must call it.
    """
    if is_sharded(weight):
        whole = weight.detach().full_tensor()  # type: ignore[attr-defined]
        _core.lend_tag(weight, whole)
        weight = whole
    return _core.orthogonality_error(weight)


def untag_orthonormal(weight: Tensor | nn.Module) -> None:
    """Removes either tag, and marks the weight, or each matrix of a module, as meant to be free."""
    if isinstance(weight, nn.Module):
        _fsdp.reshard(weight)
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
