"""torch.optim's optimizers, with the tagged parameters handed to the core."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from liestack import _core
from liestack._errors import Error
from liestack._tags import is_sharded


def _is_tagged(parameter: Tensor) -> bool:
    return _core.is_tagged_orthonormal(parameter) or _core.is_tagged_orthogonal(parameter)


class _Stiefel(torch.optim.Optimizer):
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        problem = None
        if any(map(is_sharded, group["params"])):
            problem = (
                "a parameter is sharded, and a shard cannot keep the whole matrix orthogonal. Keep "
                "tagged weights out of the sharding, and give the rest to one of torch's optimizers"
            )
        elif group.get("capturable") or group.get("differentiable"):
            problem = "a geodesic step can be neither capturable nor differentiable"
        if problem:
            self.param_groups.pop()
            raise Error(problem)


class _FirstOrder(_Stiefel):
    _kind: ClassVar[str]

    @cached_property
    def _stepper(self) -> _core.Stepper:
        return _core.Stepper(self._kind)

    # A fused optimizer would be handed scaled gradients. This makes GradScaler unscale them first.
    @property
    def _step_supports_amp_scaling(self) -> bool:
        return False

    @_step_supports_amp_scaling.setter
    def _step_supports_amp_scaling(self, _: bool) -> None:
        pass

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes one step. If it raises a `liestack.Error`, it has changed nothing."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._stepper.step(self.param_groups, self.state, self._step_untagged)
        return loss

    def _step_untagged(self, untagged: list[list[Tensor]]) -> None:
        step: Any = super().step.__func__  # type: ignore[attr-defined]
        if getattr(step, "hooked", False):  # The hooks have run around our own step.
            step = step.__wrapped__
        groups = self.param_groups
        self.param_groups = [
            {**group, "params": some} for group, some in zip(groups, untagged, strict=True) if some
        ]
        try:
            step(self)
        finally:
            self.param_groups = groups

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As torch's, but the float32 state of a half-precision tagged weight stays float32."""
        loaded: list[dict[str, Any]] = []
        with self.register_load_state_dict_pre_hook(lambda _, hooked: loaded.append(hooked)):
            super().load_state_dict(state_dict)
        for group, saved in zip(self.param_groups, loaded[0]["param_groups"], strict=True):
            for parameter, key in zip(group["params"], saved["params"], strict=True):
                if _is_tagged(parameter) and key in loaded[0]["state"]:
                    self.state[parameter] = {
                        name: value.to("cpu" if name == "step" else parameter.device, copy=True)
                        for name, value in loaded[0]["state"][key].items()
                        if value is not None
                    }


class StiefelSGD(_FirstOrder, torch.optim.SGD):
    """`torch.optim.SGD`, in which tagged weights move along geodesics."""

    _kind = "sgd"


class StiefelAdam(_FirstOrder, torch.optim.Adam):
    """`torch.optim.Adam`, in which tagged weights move along geodesics."""

    _kind = "adam"


class StiefelAdamW(_FirstOrder, torch.optim.AdamW):
    """`torch.optim.AdamW`, in which tagged weights move along geodesics."""

    _kind = "adamw"


class StiefelRMSprop(_FirstOrder, torch.optim.RMSprop):
    """`torch.optim.RMSprop`, in which tagged weights move along geodesics."""

    _kind = "rmsprop"


class StiefelAdagrad(_FirstOrder, torch.optim.Adagrad):
    """`torch.optim.Adagrad`, in which tagged weights move along geodesics."""

    _kind = "adagrad"


class StiefelLBFGS(_Stiefel, torch.optim.LBFGS):
    """L-BFGS on all parameters as one problem. It searches along geodesics, and needs no rate."""

    @cached_property
    def _lbfgs(self) -> _core.Lbfgs:
        return _core.Lbfgs()

    @property
    def status(self) -> _core.LBFGSStatus:
        """Why the last step ended, and where."""
        return self._lbfgs.status()

    def _only_group(self) -> dict[str, Any]:
        if len(self.param_groups) != 1:
            raise Error(f"L-BFGS takes one parameter group, got {len(self.param_groups)}")
        return self.param_groups[0]

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Takes up to `max_iter` iterations, and returns the loss from before them."""

        def loss_as_tensor() -> Tensor:
            loss = closure()
            if loss is None:
                raise Error("the closure must return the loss")
            return loss if isinstance(loss, Tensor) else torch.tensor(loss, dtype=torch.float64)

        return self._lbfgs.step(self._only_group(), loss_as_tensor)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lbfgs": self._lbfgs.state()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._lbfgs.restore(self._only_group()["params"], state_dict.get("lbfgs", []))
        super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "lbfgs": self._lbfgs.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "lbfgs"})
        if "lbfgs" in state:
            self._lbfgs.restore(self._only_group()["params"], state["lbfgs"])
