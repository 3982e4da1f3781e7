"""The step of sharded weights. Each is stepped whole by one rank, which also keeps its state."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from liestack import _core, _ranks
from liestack._ranks import Parcel, Sharding, is_sharded, local_part

Groups = list[dict[str, Any]]
States = dict[Tensor, dict[str, Any]]


@dataclass
class _Place:
    """Where a weight is stepped. Without a `sharding`, each rank steps the matrices that it has."""

    weight: Any
    sharding: Sharding | None
    owner: int = 0

    def parcel(self, shard: Tensor, whole: Tensor | None = None) -> Parcel:
        assert self.sharding
        return Parcel(self.sharding, self.owner, self.weight.shape, shard, whole)

    def fetch(self, sharded: Any, parcels: list[Parcel]) -> Callable[[], Tensor | None]:
        """Returns a function for what this rank steps on. Gather `parcels` before calling it."""
        if sharded.placements != self.weight.placements:
            sharded = sharded.redistribute(placements=self.weight.placements)
        shard = local_part(sharded)
        if self.sharding:
            parcels.append(parcel := self.parcel(shard))
            return lambda: parcel.whole
        is_one_slice = len(shard) == 1 < len(self.weight)
        return lambda: shard[0] if is_one_slice else shard if shard.numel() else None


class ShardedWeights:
    """The state of a weight is either gathered where it is stepped, or sharded like the weight.

    A step gathers it, and it stays so until `spread` is asked for what torch expects.
    """

    def __init__(self) -> None:
        self._gathered: dict[Tensor, _Place] = {}
        self._owners = _ranks.Owners()
        self._has_looked_for_lost_tags = False
        # It stands for a weight of another rank, so that errors give the user's own indices.
        self._elsewhere = torch.ones(1, 1, dtype=torch.float32, device="cpu")
        _core.Tagging(self._elsewhere, False, None, None, None).tag()

    def tagged_among(
        self, sharded: Iterable[Tensor], groups: Groups, states: States
    ) -> list[Tensor]:
        """Also hands back the state of a weight that has lost or given up its tag."""
        tagged = list(filter(_core.constraint_of, sharded))
        if not self._gathered.keys() <= set(tagged):
            self.spread(states)
        if not tagged and not self._has_looked_for_lost_tags:
            _refuse_lost_tags(groups)
        self._has_looked_for_lost_tags = not tagged
        return tagged

    def step(
        self,
        stepper: _core.Stepper,
        tagged: list[Tensor],
        groups: Groups,
        states: States,
        step_untagged: Callable[[list[list[Tensor]]], None],
    ) -> None:
        moving = [weight for weight in tagged if weight.grad is not None]
        self._gather_state([weight for weight in moving if weight not in self._gathered], states)
        places = [self._gathered[weight] for weight in moving]
        values: list[Parcel] = []
        gradients: list[Parcel] = []
        fetched = [(p.fetch(p.weight, values), p.fetch(p.weight.grad, gradients)) for p in places]
        _ranks.gather(values + gradients)

        stand_ins = dict.fromkeys(tagged, self._elsewhere)
        lent = {}
        for weight, (value, gradient) in zip(moving, fetched, strict=True):
            if (held := value()) is not None:
                held.grad = gradient()
                _core.lend_tag(weight, held)
                stand_ins[weight], lent[held] = held, states[weight]
        has_passed = False

        def once_checked(untagged: list[list[Tensor]]) -> None:
            nonlocal has_passed
            has_passed = True
            _ranks.raise_on_all(None, tagged)
            step_untagged(untagged)

        own_groups = [{**g, "params": [stand_ins.get(p, p) for p in g["params"]]} for g in groups]
        states.update(lent)
        try:
            stepper.step(own_groups, states, once_checked, True)
        except Exception as error:
            if not has_passed:
                _ranks.raise_on_all(error, tagged)
            raise
        finally:
            for held in lent:
                del states[held]
        _ranks.scatter(values)
        torch.autograd.graph.increment_version(moving)

    def _gather_state(self, weights: list[Tensor], states: States) -> None:
        places = [_Place(weight, _sharding_for_steps(weight)) for weight in weights]
        parcels: list[Parcel] = []
        entries = []
        for place in sorted(places, key=lambda each: -self._owners.work_for(each.weight)):
            if place.sharding:
                place.owner = self._owners.choose(place.weight, place.sharding)
            self._gathered[place.weight] = place
            # A copy, since a state_dict() that the user holds has the same dictionary.
            state = states[place.weight] = {**states[place.weight]}
            for name in sorted(name for name in state if is_sharded(state[name])):
                entries.append((state, name, place.fetch(state[name], parcels)))
        _ranks.gather(parcels)
        for state, name, value in entries:
            state[name] = value()

    def spread(self, states: States) -> None:
        """Shards all state like its weight. Every rank must call it."""
        places = list(self._gathered.values())
        # Only a rank that has stepped a weight knows the entries of its state.
        outlines = {
            number: _outline(states[place.weight])
            for number, place in enumerate(places)
            if _steps_here(place)
        }
        for mesh in dict.fromkeys(place.weight.device_mesh for place in places):
            for group in mesh.get_all_groups():
                for others in _ranks.from_all(group, outlines):
                    outlines = others | outlines
        parcels = []
        for number, place in enumerate(places):
            state = states[place.weight]
            for name, entry in outlines[number].items():
                if not isinstance(entry, torch.dtype):
                    state[name] = entry
                    continue
                held, state[name] = state.get(name), torch.empty_like(place.weight, dtype=entry)
                shard = local_part(state[name])
                if place.sharding:
                    parcels.append(place.parcel(shard, held if _steps_here(place) else None))
                elif held is not None:
                    shard.copy_(held)
        _ranks.scatter(parcels)
        self._gathered, self._owners = {}, _ranks.Owners()


def _refuse_lost_tags(groups: Groups) -> None:
    """As for whole weights. All ranks read the same values, and so raise the same error."""
    if any(_core.read_tag(weight) for group in groups for weight in group["params"]):
        return
    for number, group in enumerate(groups):
        for index, weight in enumerate(group["params"]):
            if is_sharded(weight) and weight.dim() > 1 and weight.grad is not None:
                _core.refuse_if_lost(weight.detach().full_tensor(), number, index)


def _sharding_for_steps(weight: Tensor) -> Sharding | None:
    sharding = Sharding.of(weight, f"the tagged weight of shape {list(weight.shape)}")
    keeps_matrices_whole = sharding and sharding.dimension == 0 and _core.is_stack_of_slices(weight)
    return None if keeps_matrices_whole else sharding


def _steps_here(place: _Place) -> bool:
    if place.sharding:
        return bool(place.owner == place.sharding.group.rank())
    return local_part(place.weight).numel() > 0


def _outline(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, with only the type of each entry that is shaped like the weight."""
    return {
        name: entry.dtype if isinstance(entry, Tensor) and entry.dim() > 0 else entry
        for name, entry in state.items()
    }
