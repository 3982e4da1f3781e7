"""StiefelMuon beside its peers: the time of a step, and a small transformer on bytes of text.

Usage: muon.py steps | muon.py text [OPTIMIZER STEPS RATE ...]

`steps` includes the ADMM solver if the src folder of sdbuch/thinky-manifolds is on PYTHONPATH.
"""

import importlib.util
import sys
import sysconfig
import time
from functools import partial
from pathlib import Path

import liestack
import peers
import torch
from torch import nn

WIDTH, CONTEXT, BATCH = 96, 64, 32
RATES = [5e-3, 1e-2, 2e-2]


def cost_of_step(make, m, n, repeats=5):
    weight = nn.Parameter(peers.random_weight(m, n))
    weight.grad = torch.randn(n, m)
    return peers.cost_in_products(make(weight), m, n, repeats)


def by_liestack(weight, retraction):
    liestack.make_orthonormal(weight)
    return liestack.StiefelMuon([weight], retraction=retraction).step


def by_admm(weight):
    from manifold_muon import manifold_muon_admm

    return lambda: manifold_muon_admm(weight.detach(), weight.grad)


def time_steps():
    print("| Weight | StiefelMuon, polar | geodesic | torch.optim.Muon | ADMM |")
    print("|---|--:|--:|--:|--:|")
    for m, n in peers.SHAPES:
        costs = [
            cost_of_step(partial(by_liestack, retraction=r), m, n) for r in ["polar", "geodesic"]
        ]
        costs.append(cost_of_step(lambda weight: torch.optim.Muon([weight]).step, m, n, 1))
        if importlib.util.find_spec("manifold_muon") and n <= 256:  # Others take many minutes.
            costs.append(cost_of_step(by_admm, m, n, 1))
        print(f"| {m}×{n} | {' | '.join(f'{cost:,.1f}' for cost in costs)} |", flush=True)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        h = self.norms[0](x)
        heads = (f(h).unflatten(2, (4, -1)).transpose(1, 2) for f in [self.q, self.k, self.v])
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(self.up(self.norms[1](x)).relu())


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.bytes, self.places = nn.Embedding(256, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, windows):
        """The loss of predicting each byte from those before it."""
        logits = self.head(self.blocks(self.bytes(windows[:, :-1]) + self.places.weight))
        return nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def adamw(model, lr):
    return [torch.optim.AdamW(model.parameters(), lr)]


def stiefel_muon(model, lr):
    liestack.make_orthogonal(model.blocks)
    return [liestack.StiefelMuon(model.parameters(), lr, retraction="polar")]


def free_muon(model, lr):
    hidden = {p: None for p in model.blocks.parameters() if p.dim() == 2}
    return [
        torch.optim.Muon(list(hidden), lr, 0.01, 0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([p for p in model.parameters() if p not in hidden], lr),
    ]


def windows_of_text():
    """The top-level modules of Python's library: for training, validation and testing, by file."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    parts = [[f for i, f in enumerate(files) if i % 10 > 1], files[0::10], files[1::10]]
    texts = [bytearray(b"".join(file.read_bytes() for file in part)) for part in parts]
    return [torch.frombuffer(t, dtype=torch.uint8).long().unfold(0, CONTEXT + 1, 1) for t in texts]


def train(make, steps, lr, seed=0):
    """The validation loss, the test loss and the seconds. The rate rises, then falls to 0."""
    training, *held_out = windows_of_text()
    torch.manual_seed(seed)
    model = Transformer()
    optimizers = make(model, lr)
    start = time.process_time()
    for step in range(steps):
        model(training[torch.randint(len(training), (BATCH,))]).backward()
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = lr * min((step + 1) / 50, 1 - step / steps)
            optimizer.step()
            optimizer.zero_grad()
    seconds = time.process_time() - start
    with torch.no_grad():
        return *(model(each[:: len(each) // 2000]).item() for each in held_out), seconds


def learn_text(name=None, steps=None, *rates):
    runs = [("adamw", 1000), ("stiefel_muon", 750), ("free_muon", 750)]
    print("| Optimizer | Steps | Rate | Validation loss | Test loss | Seconds |")
    for optimizer, length in [(name, int(steps))] if name else runs:
        for lr in map(float, rates or RATES):
            validation, test, seconds = train(globals()[optimizer], length, lr)
            cells = f"{length} | {lr} | {validation:.3f} | {test:.3f} | {seconds:.0f}"
            print(f"| {optimizer} | {cells} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    time_steps() if sys.argv[1] == "steps" else learn_text(*sys.argv[2:])
