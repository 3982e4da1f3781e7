"""torch.optim's optimizers, with the tagged parameters handed to the core."""

from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import torch
from torch import Tensor

from liestack import _core
from liestack._errors import Error
from liestack._fsdp import refuse_flattened
from liestack._ranks import is_sharded
from liestack._sharded_step import ShardedWeights

StateDict = dict[str, Any]

_HALF_TYPES = (torch.float16, torch.bfloat16)


def _widen(state: dict[str, Any], weight: Tensor) -> None:
    """Gives a half-precision weight's state the entries and types that a step would.

    torch.distributed.checkpoint loads into a new optimizer's state, and Adagrad has made its own.
    """
    state.setdefault("master", weight.detach())
    for name, value in state.items():
        if isinstance(value, Tensor) and value.dtype in _HALF_TYPES:
            state[name] = value.float()


def _narrow(state: dict[str, Any], parameter: Tensor) -> None:
    """Undoes that for torch's own step, once the weight is untagged."""
    del state["master"]
    for name, value in state.items():
        if isinstance(value, Tensor) and name != "step":
            state[name] = value.to(parameter.dtype)


class _Stiefel(torch.optim.Optimizer):
    _keeps_tags = True

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        try:
            self._admit(self.param_groups[-1])
        except Error:
            self.param_groups.pop()
            raise

    def _admit(self, group: dict[str, Any]) -> None:
        for parameter in group["params"]:
            refuse_flattened(parameter)
        if group.get("capturable") or group.get("differentiable"):
            raise Error("a step on the manifold can be neither capturable nor differentiable")

    # Our parts of these two are hooks, placed so that the user's own see and set the final state.
    def state_dict(self) -> StateDict:
        """As torch's."""
        with self.register_state_dict_post_hook(lambda _, packed: self._complete(packed), True):
            return super().state_dict()

    def load_state_dict(self, state_dict: StateDict) -> None:
        """As torch's, but the float32 state of a half-precision tagged weight stays float32."""
        finishers: list[Callable[[], None]] = []

        def begin(_: Any, hooked: StateDict) -> StateDict:
            own = {**hooked}
            finishers.append(self._begin_loading(own))
            return own

        with (
            self.register_load_state_dict_pre_hook(begin),
            self.register_load_state_dict_post_hook(lambda _: finishers.pop()(), prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _complete(self, state_dict: StateDict) -> None:
        """Adds to what torch has packed."""
        raise NotImplementedError

    def _begin_loading(self, state_dict: StateDict) -> Callable[[], None]:
        """Takes from `state_dict` what torch must not see. Returns what to do after its load."""
        raise NotImplementedError

    def _by_key(self, state_dict: StateDict) -> dict[Any, Tensor]:
        """The parameters, by what `state_dict` calls them. Torch checks that the groups match."""
        groups = zip(state_dict["param_groups"], self.param_groups, strict=False)
        return {
            key: parameter
            for saved, group in groups
            for key, parameter in zip(saved["params"], group["params"], strict=False)
        }


class _FirstOrder(_Stiefel):
    _kind: ClassVar[str]

    def __init__(self, *args: Any, retraction: str = "geodesic", **kwargs: Any) -> None:
        """Takes torch's arguments. `retraction` is "geodesic" or "polar", also for one group."""
        _core.check_retraction(retraction)
        super().__init__(*args, **kwargs)
        self._default_to(retraction)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._default_to("geodesic")

    def _default_to(self, retraction: str) -> None:
        retraction = self.defaults.setdefault("retraction", retraction)
        for group in self.param_groups:
            group.setdefault("retraction", retraction)

    def _admit(self, group: dict[str, Any]) -> None:
        super()._admit(group)
        _core.check_retraction(group.get("retraction", "geodesic"))

    @cached_property
    def _stepper(self) -> _core.Stepper:
        return _core.Stepper(self._kind)

    @cached_property
    def _shards(self) -> ShardedWeights:
        return ShardedWeights()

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
        groups = self.param_groups
        sharded = {p: None for group in groups for p in group["params"] if is_sharded(p)}
        tagged = self._shards.tagged_among(sharded, groups, self.state) if sharded else []
        if tagged:
            self._shards.step(self._stepper, tagged, groups, self.state, self._step_untagged)
        else:
            self._stepper.step(groups, self.state, self._step_untagged, False)
        return loss

    def state_dict(self) -> StateDict:
        """As torch's. If tagged weights are sharded, every rank must call it."""
        if "_shards" in vars(self):
            self._shards.spread(self.state)
        return super().state_dict()

    def _step_untagged(self, untagged: list[list[Tensor]]) -> None:
        step: Any = super().step.__func__  # type: ignore[attr-defined]
        if getattr(step, "hooked", False):  # The hooks have run around our own step.
            step = step.__wrapped__
        for parameter in chain.from_iterable(untagged):
            if "master" in self.state.get(parameter, ()):
                _narrow(self.state[parameter], parameter)
        groups = self.param_groups
        self.param_groups = [
            {**group, "params": some} for group, some in zip(groups, untagged, strict=True) if some
        ]
        try:
            step(self)
        finally:
            self.param_groups = groups

    def _complete(self, state_dict: StateDict) -> None:
        # The tags go where a module's state_dict has its versions. Under a key of their own,
        # torch.distributed.checkpoint would refuse each checkpoint that lacks it.
        states: Any = OrderedDict(state_dict["state"])
        states._metadata = {}
        parameters = self._by_key(state_dict)
        for key, parameter in parameters.items():
            if tag := _core.constraint_of(parameter):
                states._metadata[key] = tag
                if states.get(key) and parameter.requires_grad and parameter.dtype in _HALF_TYPES:
                    _widen(states[key], parameter)
        if states and self._kind == "sgd":
            # If one parameter has a state, that package wants one for all that train.
            for group in state_dict["param_groups"]:
                for key in group["params"] if group["momentum"] == 0 else []:
                    states.setdefault(key, {})
        state_dict["state"] = states
        for group in state_dict["param_groups"]:
            if group["retraction"] == "geodesic":  # Checkpoints of release 0.2.0 lack this key.
                del group["retraction"]

    def _begin_loading(self, state_dict: StateDict) -> Callable[[], None]:
        states, parameters = state_dict["state"], self._by_key(state_dict)
        tags = getattr(states, "_metadata", {})
        # A state of torch's own, or of release 0.2.0, says nothing of the retraction.
        is_ours = hasattr(states, "_metadata")
        saved_groups = state_dict["param_groups"] = [{**g} for g in state_dict["param_groups"]]
        for saved_group, group in zip(saved_groups, self.param_groups, strict=False):
            saved_group.setdefault("retraction", "geodesic" if is_ours else group["retraction"])
        ours = [
            k
            for k in parameters
            if k in states and (k in tags or _core.constraint_of(parameters[k]))
        ]
        # Torch would cast their tensors to the weight's type.
        state_dict["state"] = {**states} | {
            key: {name: each for name, each in states[key].items() if name == "step"}
            for key in ours
        }

        def finish() -> None:
            vars(self).pop("_shards", None)
            self._stepper.start_over(
                [(parameters[key], tags[key]) for key in parameters & tags.keys()]
            )
            for key in ours:
                state, device = self.state[parameters[key]], parameters[key].device
                for name, saved in states[key].items():
                    if isinstance(saved, Tensor):
                        saved = saved.to(state[name].device if name in state else device, copy=True)
                    elif name in state:
                        continue
                    state[name] = saved

        return finish


class StiefelSGD(_FirstOrder, torch.optim.SGD):
    """`torch.optim.SGD`, in which tagged weights stay on the manifold."""

    _kind = "sgd"


class StiefelAdam(_FirstOrder, torch.optim.Adam):
    """`torch.optim.Adam`, in which tagged weights stay on the manifold."""

    _kind = "adam"


class StiefelAdamW(_FirstOrder, torch.optim.AdamW):
    """`torch.optim.AdamW`, in which tagged weights stay on the manifold."""

    _kind = "adamw"


class StiefelRMSprop(_FirstOrder, torch.optim.RMSprop):
    """`torch.optim.RMSprop`, in which tagged weights stay on the manifold."""

    _kind = "rmsprop"


class StiefelAdagrad(_FirstOrder, torch.optim.Adagrad):
    """`torch.optim.Adagrad`, in which tagged weights stay on the manifold."""

    _kind = "adagrad"


class StiefelMuon(_FirstOrder, torch.optim.AdamW):
    """Muon on the manifold for tagged weights, and AdamW for all else, with AdamW's arguments."""

    _kind = "muon"


class StiefelLBFGS(_Stiefel, torch.optim.LBFGS):
    """L-BFGS on all parameters as one problem. It searches along geodesics, and needs no rate."""

    @cached_property
    def _lbfgs(self) -> _core.Lbfgs:
        return _core.Lbfgs()

    @property
    def status(self) -> _core.LBFGSStatus:
        """Why the last step ended, and where."""
        return self._lbfgs.status()

    def _admit(self, group: dict[str, Any]) -> None:
        super()._admit(group)
        if any(map(is_sharded, group["params"])):
            raise Error("L-BFGS takes no sharded parameter: use a first-order Stiefel optimizer")

    def _only_group(self) -> dict[str, Any]:
        if len(self.param_groups) != 1:
            raise Error(f"L-BFGS takes one parameter group, got {len(self.param_groups)}")
        return self.param_groups[0]

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Takes up to `max_iter` iterations, and returns the loss from before them."""

        def loss_as_tensor() -> Tensor | None:
            loss = closure()
            if loss is None or isinstance(loss, Tensor):
                return loss
            return torch.tensor(loss, dtype=torch.float64, device="cpu")

        return self._lbfgs.step(self._only_group(), loss_as_tensor)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        self._list_parameters_in_state()

    def _list_parameters_in_state(self) -> None:
        # torch.distributed.checkpoint wants a state for each, and would step to get one.
        for group in self.param_groups:
            for parameter in group["params"]:
                self.state.setdefault(parameter, {})

    def _complete(self, state_dict: StateDict) -> None:
        # That package keeps only the state of parameters that train. It stores a tuple whole, where
        # it would load a list's tensors into those of the new optimizer, which are of other sizes.
        parameters = self._by_key(state_dict)
        key = max(parameters, key=lambda each: parameters[each].requires_grad)
        states = state_dict["state"]
        states[key] = {**states.get(key, {}), "lbfgs": tuple(self._lbfgs.state())}

    def _begin_loading(self, state_dict: StateDict) -> Callable[[], None]:
        history = state_dict.get("lbfgs", ())  # Where release 0.2.0 put it.
        states = state_dict["state"] = {key: {**each} for key, each in state_dict["state"].items()}
        for state in states.values():
            history = state.pop("lbfgs", history)
        lbfgs = _core.Lbfgs()
        lbfgs.restore(self._only_group()["params"], history)

        def finish() -> None:
            self._lbfgs = lbfgs

        return finish

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "lbfgs": self._lbfgs.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "lbfgs"})
        self._list_parameters_in_state()
        if "lbfgs" in state:
            self._lbfgs.restore(self._only_group()["params"], state["lbfgs"])
