"""How whole matrices and errors travel between ranks. It knows nothing of a step's formulas."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed

from liestack._errors import Error

# The tensors for one rank in one exchange. It bounds the memory of the buffers.
_MOST_BYTES = 2**24


def is_sharded(tensor: Tensor) -> bool:
    """Whether it is a DTensor, as the parameters of `fully_shard` are."""
    return hasattr(tensor, "device_mesh")


def local_part(sharded: Any) -> Tensor:
    with torch.no_grad():
        local: Tensor = sharded.to_local()
    return local.detach()


@dataclass(frozen=True)
class Sharding:
    """One dimension of a tensor, cut as by `torch.chunk` among the ranks of a group."""

    group: Any
    device_type: str
    dimension: int

    @staticmethod
    def of(weight: Any, name: str) -> "Sharding | None":
        """None if each rank holds all of the sharded `weight`."""
        cuts = [(i, each) for i, each in enumerate(weight.placements) if not each.is_replicate()]
        if not cuts:
            return None
        (axis, placement), mesh = cuts[0], weight.device_mesh
        if len(cuts) > 1 or type(placement).__name__ != "Shard":
            raise Error(
                f"{name} is sharded as {weight.placements}, but an orthogonal weight can be cut "
                "only once. Leave it out of the tensor parallelism, or leave it free"
            )
        return Sharding(mesh.get_group(axis), mesh.device_type, placement.dim % weight.dim())

    def shard_of(self, whole: Tensor, rank: int) -> Tensor:
        size = whole.size(self.dimension)
        most = -(-size // self.group.size())
        begin = min(size, rank * most)
        return whole.narrow(self.dimension, begin, min(most, size - begin))


@dataclass
class Parcel:
    """A tensor whose shards belong to all ranks, and whose whole belongs to its `owner`."""

    sharding: Sharding
    owner: int
    shape: torch.Size
    shard: Tensor
    whole: Tensor | None = None


class Owners:
    """Gives each weight to the rank with the least work so far. All ranks choose alike."""

    def __init__(self) -> None:
        self._work: dict[Any, list[int]] = {}

    @staticmethod
    def work_for(weight: Tensor) -> int:
        return weight.numel() * min(weight.size(0), weight.numel() // weight.size(0))

    def choose(self, weight: Tensor, sharding: Sharding) -> int:
        work = self._work.setdefault(sharding.group, [0] * sharding.group.size())
        owner = work.index(min(work))
        work[owner] += self.work_for(weight)
        return owner


def gather(parcels: list[Parcel]) -> None:
    """Gives each parcel its `whole`, on its owner."""
    for parcel in parcels:
        if parcel.owner == parcel.sharding.group.rank():
            parcel.whole = parcel.shard.new_empty(parcel.shape)
    for batch in _batches(parcels):
        shards, pieces = _both_ends(batch)
        _all_to_all(batch[0], shards, pieces)


def scatter(parcels: list[Parcel]) -> None:
    """Writes each `whole` to its shards."""
    for batch in _batches(parcels):
        shards, pieces = _both_ends(batch)
        _all_to_all(batch[0], pieces, shards)


def _batches(parcels: list[Parcel]) -> Iterator[list[Parcel]]:
    batches: dict[Any, list[Parcel]] = defaultdict(list)
    sizes: dict[Any, int] = defaultdict(int)
    for parcel in parcels:
        kind = parcel.sharding.group, parcel.shard.dtype
        sizes[kind, parcel.owner] += parcel.shape.numel() * parcel.shard.element_size()
        batches[kind, sizes[kind, parcel.owner] // _MOST_BYTES].append(parcel)
    return iter(batches.values())


def _both_ends(parcels: list[Parcel]) -> tuple[list[list[Tensor]], list[list[Tensor]]]:
    """For each rank: our shards of what it owns, and its pieces of what we own."""
    ranks = range(parcels[0].sharding.group.size())
    shards: list[list[Tensor]] = [[] for _ in ranks]
    pieces: list[list[Tensor]] = [[] for _ in ranks]
    for parcel in parcels:
        shards[parcel.owner].append(parcel.shard)
        for rank in ranks if parcel.whole is not None else []:
            pieces[rank].append(parcel.sharding.shard_of(parcel.whole, rank))  # type: ignore[arg-type]
    return shards, pieces


def _all_to_all(like: Parcel, sent: list[list[Tensor]], received: list[list[Tensor]]) -> None:
    """Gloo has no all-to-all of lists, so each side is packed into one tensor."""
    group = like.sharding.group
    _copy(received[group.rank()], sent[group.rank()])
    if group.size() == 1:
        return
    sent[group.rank()] = received[group.rank()] = []

    def packing(side: list[list[Tensor]]) -> tuple[list[Tensor], list[Tensor], Tensor, list[int]]:
        tensors = [tensor for some in side for tensor in some]
        counts = [tensor.numel() for tensor in tensors]
        packed = like.shard.new_empty(sum(counts), device=like.sharding.device_type)
        slots = [s.view(t.shape) for s, t in zip(packed.split(counts), tensors, strict=False)]
        sizes = [sum(tensor.nbytes for tensor in some) for some in side]
        return tensors, slots, packed.view(torch.uint8), sizes

    sources, source_slots, outgoing, outgoing_sizes = packing(sent)
    targets, target_slots, incoming, incoming_sizes = packing(received)
    _copy(source_slots, sources)
    distributed.all_to_all_single(incoming, outgoing, incoming_sizes, outgoing_sizes, group)
    _copy(targets, target_slots)


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    if targets:
        torch._foreach_copy_(targets, sources)


def from_all(group: Any, value: Any) -> list[Any]:
    """The `value` of each rank."""
    values: list[Any] = [None] * group.size()
    distributed.all_gather_object(values, value, group)
    return values


def raise_on_all(error: Exception | None, weights: Iterable[Any]) -> None:
    """Raises the `error` of any rank that holds a part of the sharded `weights`, on all of them."""
    for mesh in dict.fromkeys(weight.device_mesh for weight in weights):
        for group in mesh.get_all_groups():
            failures = torch.tensor([int(error is not None)], device=mesh.device_type)
            distributed.all_reduce(failures, group=group)
            if failures.item():
                kind = type(error) if isinstance(error, Error) else RuntimeError
                errors = from_all(group, error and kind(str(error)))
                error = error or next(filter(None, errors))
    if error:
        raise error
