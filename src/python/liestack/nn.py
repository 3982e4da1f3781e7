"""Modules that keep distances. Train them with a Stiefel optimizer."""

import operator
from collections.abc import Sequence
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.jit import is_scripting  # type: ignore[attr-defined]

from liestack import _core
from liestack._errors import Error
from liestack._tags import copy_orthonormal_tags

__all__ = ["MaxMin", "OrthogonalConv1d", "OrthogonalConv2d"]

Sizes = int | Sequence[int]
_OPTIONS = ["kernel_size", "stride", "padding", "dilation", "groups", "padding_mode"]

# Beside the modules, so that copies, pickles and compilers meet only plain attributes.
_CONVOLUTIONS: WeakKeyDictionary[nn.Module, _core.Convolution] = WeakKeyDictionary()


def for_each_axis(name: str, sizes: Sizes, axes: int) -> list[int]:
    listed = list(sizes) if isinstance(sizes, Sequence) else [sizes] * axes
    if len(listed) != axes:
        raise Error(f"{name} must be one number or {axes} of them, got {sizes!r}")
    return [operator.index(size) for size in listed]


def padding_as_list(padding: Sizes | str, axes: int) -> list[int]:
    """The core's form of torch's `padding`."""
    if isinstance(padding, str) and padding not in ("same", "valid"):
        raise Error(f'padding must be "same", "valid" or numbers, got {padding!r}')
    if isinstance(padding, str):
        return [] if padding == "same" else [0] * axes
    return for_each_axis("padding", padding, axes)


class _OrthogonalConv(nn.Module):
    __jit_unused_properties__: ClassVar[list[str]] = ["weight"]
    _axes: ClassVar[int]
    _arguments: tuple[int, int, list[int], list[int], list[int], list[int], int, str]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = "same",
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "circular",
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = tuple(for_each_axis("kernel_size", kernel_size, self._axes))
        self.stride = tuple(for_each_axis("stride", stride, self._axes))
        self.dilation = tuple(for_each_axis("dilation", dilation, self._axes))
        ends = padding_as_list(padding, self._axes)
        self.padding_mode = padding_mode
        sizes = list(self.kernel_size), list(self.stride), list(self.dilation), ends
        self._arguments = in_channels, out_channels, *sizes, groups, padding_mode
        before, after = self._convolution().ends()
        self.padding = tuple(before) if before == after else padding
        like = torch.empty(0, device=device, dtype=dtype)
        factors = self._convolution().new_factors(like)
        self.filters, self.shifts, self.lift = (_as_parameter(factor) for factor in factors)
        self.bias = _as_parameter(like.new_zeros(out_channels) if bias else None)

    @torch.jit.unused
    def _convolution(self) -> Any:
        if self not in _CONVOLUTIONS:
            _CONVOLUTIONS[self] = _core.Convolution(*self._arguments)
        return _CONVOLUTIONS[self]

    def _orthonormal_stacks(self) -> dict[str, int]:
        """For `make_orthonormal`: how many matrices each parameter holds."""
        return dict(zip(["filters", "shifts", "lift"], self._convolution().stacks(), strict=True))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OPTIONS and name in vars(self):
            raise AttributeError(f"{name} is fixed when an orthogonal convolution is built")
        super().__setattr__(name, value)

    @property
    def weight(self) -> Tensor:
        """That of the ordinary convolution that this one equals. Writing to it changes nothing."""
        kernel: Tensor = self._convolution().kernel(self.filters, self.shifts, self.lift)
        return kernel.clone()

    def forward(self, input: Tensor) -> Tensor:
        if not is_scripting() and not torch.compiler.is_compiling():
            return self._convolution().forward(  # type: ignore[no-any-return]
                input, self.filters, self.shifts, self.lift, self.bias
            )
        return torch.ops.liestack.orthogonal_conv(  # type: ignore[no-any-return]
            input, self.filters, self.shifts, self.lift, self.bias, *self._arguments
        )

    def extra_repr(self) -> str:
        options = (f"{name}={getattr(self, name)}" for name in _OPTIONS)
        return ", ".join([str(self.in_channels), str(self.out_channels), *options])


def _as_parameter(value: Tensor | None) -> nn.Parameter | None:
    if value is None:
        return None
    parameter = nn.Parameter(value)
    copy_orthonormal_tags([value], [parameter])
    return parameter


class OrthogonalConv1d(_OrthogonalConv):
    """As `OrthogonalConv2d`, along one axis."""

    _axes = 1


class OrthogonalConv2d(_OrthogonalConv):
    """A convolution whose singular values, as an operator on whole images, are all 1.

    It takes the arguments of `torch.nn.Conv2d`, and refuses those for which no such operator
    exists. By default the padding is circular, and the output's size is the input's over the
    stride. With `padding_mode="zeros"` it never stretches a distance, but shrinks some.
    """

    _axes = 2


class MaxMin(nn.Module):
    """Sorts each pair of neighbouring channels along `dim`, with the larger first."""

    def __init__(self, dim: int = 1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        if not is_scripting() and not torch.compiler.is_compiling():
            return _core.max_min(input, self.dim)
        return torch.ops.liestack.max_min(input, self.dim)  # type: ignore[no-any-return]
