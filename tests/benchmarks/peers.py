"""The measurements of the C++ benchmarks for Python libraries, where they can be imported."""

import importlib.util
import statistics
import time

import torch
from by_hand import polar_factor

SHAPES = [(784, 64), (784, 256), (784, 512), (512, 512), (2048, 512)]

# The cases of many_weights.cpp, as (count, m, n).
MANY = {
    "200000 of 3x3": [(200_000, 3, 3)],
    "4096 of 5x5": [(4096, 5, 5)],
    "128 of 4096x16": [(128, 4096, 16)],
    "48 of 768x768, 24 of 3072x768": [(48, 768, 768), (24, 3072, 768)],
    "1 of 4096x4096": [(1, 4096, 4096)],
}


def seconds_of(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def ratio(work, reference, repeats, reset=lambda: None):
    ratios = []
    for _ in range(repeats + 1):
        reference()
        unit = seconds_of(reference)
        reset()
        ratios.append(seconds_of(work) / unit)
    return statistics.median(ratios[1:])


def cost_in_products(work, m, n, repeats, reset=lambda: None):
    tall, square, product = torch.randn(m, n), torch.randn(n, n), torch.empty(m, n)
    return ratio(work, lambda: torch.mm(tall, square, out=product), repeats, reset)


def random_weight(m, n):
    return polar_factor(torch.randn(n, m).double()).float()


# Each peer takes an n×m start and returns its weight, in the layout that it prefers, as a
# function of no arguments, and the optimizer that moves it.


def geoopt_peer(manifold_name):
    def make(start, lr, momentum):
        import geoopt

        weight = geoopt.ManifoldParameter(start.T.contiguous(), getattr(geoopt, manifold_name)())
        return (lambda: weight), geoopt.optim.RiemannianSGD([weight], lr, momentum=momentum)

    return make


def pogo_peer(start, lr, momentum):
    import pogo.base

    weight = torch.nn.Parameter(start.clone()[None])
    return (lambda: weight), pogo.POGO([weight], pogo.base.SGD(momentum=momentum), lr)


def parametrization_peer(start, lr, momentum):
    layer = torch.nn.Linear(start.shape[1], start.shape[0], bias=False)
    layer.weight.data.copy_(start)
    torch.nn.utils.parametrizations.orthogonal(layer)
    return (lambda: layer.weight), torch.optim.SGD(layer.parameters(), lr, momentum=momentum)


PEERS = {
    "pogo": ("pogo", pogo_peer),
    "geoopt_qr": ("geoopt", geoopt_peer("EuclideanStiefel")),
    "geoopt_exact": ("geoopt", geoopt_peer("EuclideanStiefelExact")),
    "parametrization": ("torch", parametrization_peer),
}


def step_cost(make, m, n):
    start = random_weight(m, n)
    weight, optimizer = make(start, 0.03 / (m**0.5 + n**0.5), 0)
    gradient = torch.randn_like(weight())

    def reset():
        optimizer.zero_grad()
        if weight().is_leaf:
            weight().grad = gradient.clone()

    def step():
        if make is parametrization_peer:  # Its cost lies in the forward and backward passes.
            weight().backward(gradient)
        optimizer.step()

    repeats = max(3, min(100, int(1e9 / (m * n * n))))
    return {"ratio": cost_in_products(step, m, n, repeats, reset)}


def pogo_on_many(model, device):
    """With equal weights as one stacked parameter, which is POGO's fastest form."""
    import pogo.base

    weights = []
    for count, m, n in model:
        start = torch.linalg.qr(torch.randn(m, n, device=device))[0].T
        weights.append(torch.nn.Parameter(start.repeat(count, 1, 1)))
    optimizer = pogo.POGO(weights, pogo.base.SGD(), 0.03)

    def seconds_of_step():
        for weight in weights:
            weight.grad = torch.randn_like(weight) / sum(size**0.5 for size in weight.shape[1:])
        weights[-1].grad.sum().item()  # Waits for the device.
        return seconds_of(lambda: (optimizer.step(), weights[-1][0, 0, 0].item()))

    first = seconds_of_step()
    return {
        "seconds": statistics.median(seconds_of_step() for _ in range(3 if first > 0.5 else 15))
    }


def eigenvectors(make, n):
    """The problem of eigenvectors.cpp, with more rates, since each peer scales its own way."""
    torch.manual_seed(0)
    axes = random_weight(1000, 1000).double()
    spectrum = torch.cat([torch.linspace(1, 0.6, n), torch.linspace(0.5, 0, 1000 - n)]).double()
    negated = ((axes.T * -spectrum) @ axes).float()
    start, best = random_weight(1000, n), spectrum[:n].sum().item()

    def descend(weight, optimizer, limit, measure_gap):
        for steps in range(limit):
            optimizer.zero_grad()
            w = weight()
            gradient = w.detach() @ negated if w.shape[-1] == 1000 else negated @ w.detach()
            gap = abs(1 + (w.double() * gradient).sum().item() / best) if measure_gap else 1
            if gap <= 1e-6 or not gap <= 1:
                return steps if gap <= 1e-6 else limit
            if w.is_leaf:
                w.grad = gradient
            else:
                w.backward(gradient)
            optimizer.step()
        return limit

    fewest, choice = 100, None
    for momentum in [0.3, 0.5, 0]:
        for lr in [1.5, 2, 2.5, 3, 4, 5, 1, 0.5, 0.25]:
            try:
                steps = descend(*make(start, lr, momentum), fewest, True)
            except RuntimeError:  # Diverged.
                continue
            if steps < fewest:
                fewest, choice = steps, (lr, momentum)
    if choice is None:
        return {"seconds": float("inf")}
    runs = [make(start, *choice) for _ in range(3)]
    times = [seconds_of(lambda run=run: descend(*run, fewest, False)) for run in runs]
    return {"seconds": statistics.median(times), "steps": fewest}


def measure(device):
    """The counters of each measurement, under the names of the C++ benchmarks."""
    torch.set_num_threads(1)
    results = {}
    if importlib.util.find_spec("pogo"):
        results = {f"many/pogo/{name}": pogo_on_many(model, device) for name, model in MANY.items()}
    if device != "cpu":
        return results
    for name, (module, make) in PEERS.items():
        if importlib.util.find_spec(module):
            print("measuring", name, flush=True)
            for m, n in SHAPES:
                results[f"step/{name}/{m}x{n}/norm:0.03/threads:1"] = step_cost(make, m, n)
            for n in [10, 100]:
                results[f"eigen/{name}/1000x{n}"] = eigenvectors(make, n)
    return results
