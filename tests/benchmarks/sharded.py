"""The optimizer's step on two ranks beside one process, at one thread each.

Usage: torchrun --nproc-per-node 2 sharded.py
"""

import statistics

import liestack
import torch
from peers import seconds_of
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard


def trained_once(count, width, mesh):
    torch.manual_seed(0)
    model = nn.Sequential(*(nn.Linear(width, width, bias=False) for _ in range(count)))
    if mesh:
        fully_shard(model, mesh=mesh)
    liestack.make_orthonormal(model)
    model(torch.randn(256, width)).mul(torch.randn(256, width)).mean().backward()
    return liestack.StiefelAdamW(model.parameters(), 1e-4)


def main():
    torch.set_num_threads(1)
    distributed.init_process_group("gloo")
    mesh = distributed.device_mesh.init_device_mesh("cpu", (2,))
    is_first = distributed.get_rank() == 0
    for count, width in [(48, 256), (24, 512), (16, 1024)]:
        sharded, whole = trained_once(count, width, mesh), trained_once(count, width, None)
        times = []
        for _ in range(11):
            alone = seconds_of(whole.step) if is_first else 0
            distributed.barrier()
            times.append((alone, seconds_of(lambda: (sharded.step(), distributed.barrier()))))  # noqa: B023
        one, two = (1000 * statistics.median(each) for each in zip(*times[2:], strict=True))
        if is_first:
            print(f"{count} of {width}×{width}: {one:.0f} ms, {two:.0f} ms, {one / two:.2f} times")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
