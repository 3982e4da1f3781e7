"""`fully_shard` replaces parameters, and has no hook for that. This makes their tags follow."""

import sys
import weakref
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from liestack import _core
from liestack._errors import Error
from liestack._ranks import is_sharded

_PACKAGE = (
    "torch.distributed.fsdp._fully_shard"
    if torch.__version__ >= "2.6"
    else "torch.distributed._composable.fsdp"
)

# Converting a sharded weight swaps it for a new one without the tag, which torch refuses to do to a
# tensor with a weak reference. Only the conversions that restore the tag lift these.
_pinned: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def refuse_flattened(parameter: Tensor) -> None:
    if getattr(parameter, "_fsdp_flattened", False) or getattr(parameter, "_is_flat_param", False):
        raise Error(
            "FullyShardedDataParallel has flattened the parameters, so that they hold no matrices. "
            "Shard the model with torch.distributed.fsdp.fully_shard instead"
        )


def reshard(module: nn.Module) -> None:
    """After a forward pass alone, a sharded module shows temporary copies of its parameters."""
    for layer in module.modules() if _PACKAGE in sys.modules else []:
        if isinstance(layer, sys.modules[_PACKAGE].FSDPModule):
            layer.reshard()


def tag_shards(weight: Tensor, tag: str) -> None:
    _core.write_tag(weight, tag)
    _pinned[id(weight)] = weight
    _watch_optimizers()


@cache
def follow_into_shards() -> None:
    """Any of torch's optimizers imports this package too, so it costs a training run no time."""
    if not torch.distributed.is_available():
        return
    parameter = import_module(f"{_PACKAGE}._fsdp_param").FSDPParam
    parameter.__init__ = _sharding_with_tag(parameter.__init__)
    module = import_module(_PACKAGE).FSDPModule
    module._apply = _converting_with_tags(module._apply)


def _sharding_with_tag(shard: Callable[..., None]) -> Callable[..., None]:
    @wraps(shard)
    def with_tag(self: Any, param: Tensor, *args: Any, **kwargs: Any) -> None:
        shard(self, param, *args, **kwargs)
        if tag := _core.read_tag(param):
            tag_shards(self.sharded_param, tag)

    return with_tag


def _converting_with_tags(convert: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(convert)
    def with_tags(self: Any, *args: Any, **kwargs: Any) -> Any:
        reshard(self)
        tags = {name: _core.read_tag(p) for name, p in self.named_parameters() if is_sharded(p)}
        for parameter in self.parameters():
            _pinned.pop(id(parameter), None)
        converted = convert(self, *args, **kwargs)
        for name in filter(tags.get, tags):
            tag_shards(self.get_parameter(name), tags[name])
        return converted

    return with_tags


@cache
def _watch_optimizers() -> None:
    """Autograd never sees a sharded weight, so its hook cannot notice a lost constraint."""

    def check(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for group in [] if hasattr(optimizer, "_keeps_tags") else optimizer.param_groups:
            for weight in filter(is_sharded, group["params"]):
                if weight.grad is not None and _core.constraint_of(weight):
                    raise Error(
                        f"{type(optimizer).__name__} would move the tagged weight of shape "
                        f"{list(weight.shape)} off its manifold. Nothing was changed: use a "
                        "Stiefel optimizer, or call untag_orthonormal"
                    )

    register_optimizer_step_pre_hook(check)
