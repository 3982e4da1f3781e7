"""liestack's Python package beside its peers, in one process and on one thread."""

import importlib.util
import statistics
from functools import partial

import liestack
import peers
import torch
from liestack.sklearn import RBM
from peers import ratio, seconds_of
from plain_pytorch import read_digits
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits
from torch import nn


def liestack_peer(start, lr, momentum, retraction="polar"):
    weight = nn.Parameter(start.clone())
    liestack.make_orthonormal(weight)
    return (lambda: weight), liestack.StiefelSGD([weight], lr, momentum, retraction=retraction)


def microseconds_of_tiny_step(count):
    """As overhead/`count` in small_matrices.cpp."""
    weights = [torch.randn(4, 8) for _ in range(count)]
    for weight in weights:
        liestack.make_orthonormal(weight)
        weight.grad = torch.randn(4, 8)
    optimizer = liestack.StiefelAdam(weights)
    return 1e6 * statistics.median(seconds_of(optimizer.step) for _ in range(2000))


# Each takes orthonormal starts, and returns a function that gives the weights as [out, in] and the
# Adam that moves them.


def by_liestack(starts, lr, retraction="polar", kind=liestack.StiefelAdam):
    weights = [nn.Parameter(start) for start in starts]
    for weight in weights:
        liestack.make_orthonormal(weight)
    return (lambda: weights), kind(weights, lr, retraction=retraction)


def by_geoopt(starts, lr):
    import geoopt

    weights = [
        geoopt.ManifoldParameter(s.T.contiguous(), geoopt.EuclideanStiefel()) for s in starts
    ]
    return (lambda: [weight.T for weight in weights]), geoopt.optim.RiemannianAdam(weights, lr)


def by_pogo(starts, lr):
    import pogo.base

    weights = [nn.Parameter(start[None]) for start in starts]
    return (lambda: [weight[0] for weight in weights]), pogo.POGO(
        weights, pogo.base.VectorAdam(), lr
    )


# POGO's Adam scales a whole matrix to length 1, so its rates are others.
RATES = [2.5e-4, 5e-4, 1e-3]
TRAINERS = {
    "liestack, polar": (by_liestack, RATES),
    "liestack, geodesic": (partial(by_liestack, retraction="geodesic"), RATES),
    "liestack, Muon": (partial(by_liestack, kind=liestack.StiefelMuon), [1e-3, 2e-3, 4e-3]),
    "pogo": (by_pogo, [0.125, 0.25, 0.5]),
}


def seconds_to_accuracy(make, lr, images, labels, limit, seed):
    """A 784-256-128-10 ReLU network with a free head, to 97% on the last 10,000 training images."""
    torch.manual_seed(seed)
    weights, optimizer = make([peers.random_weight(784, 256), peers.random_weight(256, 128)], lr)
    biases, head = [nn.Parameter(torch.zeros(n)) for n in [256, 128]], nn.Linear(128, 10)
    optimizers = [optimizer, torch.optim.Adam([*biases, *head.parameters()], 3e-3)]

    def logits(x):
        for weight, bias in zip(weights(), biases, strict=True):
            x = nn.functional.linear(x, weight, bias).relu()
        return head(x)

    def train():
        for rows in torch.randint(50_000, (50, 256)):
            nn.functional.cross_entropy(logits(images[rows]), labels[rows]).backward()
            for each in optimizers:
                each.step()
                each.zero_grad()

    seconds = 0
    while seconds < limit:
        seconds += seconds_of(train)
        with torch.no_grad():
            if (logits(images[50_000:]).argmax(1) == labels[50_000:]).float().mean() >= 0.97:
                return seconds
    return limit


def rbm_speedups(images):
    """How many times faster than BernoulliRBM."""
    speedups = {}
    for hidden, batch, rows in [(256, 10, 2000), (500, 100, 10_000), (16, 10, 10_000)]:
        for dtype in [torch.float32, torch.float64]:
            X = images[:rows].to(dtype).numpy()
            ours, theirs = (
                kind(hidden, learning_rate=0.1, batch_size=batch, n_iter=1)
                for kind in [RBM, BernoulliRBM]
            )
            speedups[f"fit, {hidden} units, batch {batch}, {dtype}"] = ratio(
                lambda X=X, rbm=theirs: rbm.fit(X), lambda X=X, rbm=ours: rbm.fit(X), 2
            )
    X = images[:100].double().numpy()
    ours, theirs = RBM(500, batch_size=100), BernoulliRBM(500, batch_size=100)
    speedups["partial_fit, 500 units, batch 100"] = ratio(
        lambda: theirs.partial_fit(X), lambda: ours.partial_fit(X), 20
    )
    return speedups


def measure(mnist_folder):
    """Lines of the report."""
    torch.set_num_threads(1)
    images, labels = read_digits(mnist_folder, "train")
    for m, n in peers.SHAPES:
        units = peers.step_cost(liestack_peer, m, n)["ratio"]
        yield f"Polar StiefelSGD, {m}x{n}: {units:.1f} units"
    for count in [1, 10, 100]:
        yield f"StiefelAdam, {count} of 8x4: {microseconds_of_tiny_step(count):.0f} microseconds"
    for name, (make, rates) in TRAINERS.items():
        if importlib.util.find_spec(name.split(",")[0]):
            for lr in rates:
                times = [seconds_to_accuracy(make, lr, images, labels, 30, seed) for seed in [0, 1]]
                yield f"To 97% on MNIST by {name} at the rate {lr}: {statistics.mean(times):.1f} s"
    with threadpool_limits(1):
        for name, speedup in rbm_speedups(images).items():
            yield f"RBM {name}: {speedup:.1f} times as fast as BernoulliRBM"
