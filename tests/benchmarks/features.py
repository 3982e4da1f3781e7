"""Each public feature through each interface, beside what a user would take instead.

Usage: features.py BIN_FOLDER MNIST_FOLDER [GROUP ...]

A group is a function in GROUPS, or command_line.
"""

import importlib.util
import itertools
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import by_hand
import liestack
import numpy as np
import peers
import torch
from from_python import by_geoopt, by_liestack, by_pogo, liestack_peer
from liestack.sklearn import RBM, LieAutoencoder, StackClassifier, StackRegressor
from peers import seconds_of
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.neural_network import BernoulliRBM, MLPClassifier, MLPRegressor
from sklearn.preprocessing import minmax_scale
from threadpoolctl import threadpool_limits


class Size(NamedTuple):
    """As in features.cpp."""

    outputs: int
    inputs: int
    rows: int
    columns: int
    hidden: int

    def table(self):
        X, y = make_classification(
            self.rows, self.columns, n_informative=self.columns // 2, n_classes=7, random_state=0
        )
        return minmax_scale(X).astype(np.float32).clip(0, 1), y

    def widths(self):
        return self.hidden, self.hidden // 2


SIZES = {"small": Size(24, 90, 600, 18, 32), "large": Size(640, 2300, 20_000, 330, 192)}
SCHEDULE = {
    "pretrain_epochs": 0,
    "epochs": 5,
    "batch_size": 200,
    "automatic": False,
    "retraction": "polar",
}


def installed(alternatives):
    return {
        name: make for name, make in alternatives.items() if importlib.util.find_spec(name.lower())
    }


def stepping(weight, optimizer):
    gradient = torch.randn_like(weight)
    gradient /= torch.linalg.matrix_norm(gradient, 2)

    def step():
        weight.grad = gradient.clone()  # Some peers write to it.
        optimizer.step()

    return step


def agreeing(name, ours, alternatives, tolerance=1e-5):
    """For formulas written by hand, whose time means nothing if their result is wrong."""
    for theirs in alternatives.values():
        np.testing.assert_allclose(theirs(), ours(), rtol=0, atol=tolerance)
    return name, ours, alternatives


# Each of these yields a feature's name, our call, and the alternatives by their names.


def geometry(size):
    matrix = torch.randn(size.outputs, size.inputs)
    yield agreeing(
        "nearest_orthonormal",
        lambda: liestack.nearest_orthonormal(matrix),
        {"SVD": lambda: by_hand.polar_factor(matrix.T).T},
    )
    start = liestack.nearest_orthonormal(matrix)
    velocity = liestack.project_tangent(start, torch.randn_like(start))
    velocity /= torch.linalg.matrix_norm(velocity, 2)
    yield agreeing(
        "geodesic",
        lambda: liestack.geodesic(start, velocity),
        {"QR and matrix_exp": lambda: by_hand.geodesic(start.T, velocity.T).T},
    )

    def sgd(make):
        weight, optimizer = make(start, 0.03, 0)
        return stepping(weight(), optimizer)

    def adam(make):
        _, optimizer = make([start.clone()], 1e-3)
        return stepping(optimizer.param_groups[0]["params"][0], optimizer)

    others = installed({"geoopt": peers.geoopt_peer("EuclideanStiefel"), "POGO": peers.pogo_peer})
    yield "StiefelSGD", sgd(liestack_peer), {name: sgd(make) for name, make in others.items()}
    others = installed({"geoopt": by_geoopt, "POGO": by_pogo})
    yield "StiefelAdam", adam(by_liestack), {name: adam(make) for name, make in others.items()}
    for name, lr in [("RMSprop", 1e-4), ("Adagrad", 1e-3)]:
        ours, theirs = start.clone(), start.clone().T
        liestack.make_orthonormal(ours)
        with_qr = by_hand.with_qr(getattr(torch.optim, name), theirs, lr)
        yield (
            f"Stiefel{name}",
            stepping(ours, getattr(liestack, f"Stiefel{name}")([ours], lr, retraction="polar")),
            {f"torch's {name}, then QR": stepping(theirs, with_qr)},
        )


def methods(ours, theirs, names, *data):
    """`fit` comes first, and takes all of `data`."""
    for name in names:
        arguments = data if name == "fit" else data[:1]
        ours_call, their_call = (
            partial(getattr(each, name), *arguments) for each in (ours, theirs)
        )
        yield f"{type(ours).__name__}.{name}", ours_call, {type(theirs).__name__: their_call}


def layers(size):
    X, _ = size.table()
    ours, theirs = (
        kind(size.hidden, learning_rate=0.1, batch_size=50, n_iter=2)
        for kind in (RBM, BernoulliRBM)
    )
    yield from methods(ours, theirs, ["fit", "transform", "gibbs", "score_samples"], X)
    lengths = itertools.cycle([1000, 1001])  # The same again would only look log Z up.
    yield agreeing(
        "RBM.log_likelihood",
        lambda: ours.log_likelihood(X, exact=False, steps=next(lengths)),
        {"A PyTorch script": lambda: by_hand.log_likelihood(ours, X, 1000)},
        tolerance=0.5,
    )
    reducers = (kind(size.columns // 3).fit(X) for kind in (LieAutoencoder, PCA))
    yield from methods(*reducers, ["transform"], X)


def orthonormal_networks(size, X, y):
    schedule = SCHEDULE["epochs"], SCHEDULE["batch_size"]
    return {
        name: partial(by_hand.fit_orthonormal_classifier, make, size.widths(), X, y, *schedule)
        for name, make in installed({"geoopt": by_geoopt, "POGO": by_pogo}).items()
    }


def stacks(size):
    X, y = size.table()
    ours, theirs = (
        StackClassifier(size.widths(), **SCHEDULE),
        MLPClassifier(size.widths(), max_iter=5),
    )
    yield from methods(ours, theirs, ["fit", "predict"], X, y)
    yield "StackClassifier.fit", lambda: ours.fit(X, y), orthonormal_networks(size, X, y)
    network = torch.nn.Sequential(
        *(torch.nn.Linear(size.columns, size.hidden), torch.nn.Sigmoid()),
        *(torch.nn.Linear(*size.widths()), torch.nn.Sigmoid()),
        torch.nn.Linear(size.widths()[1], 7),
    )
    yield (
        "export of a stack",
        lambda: ours.export_torchscript("stack.pt"),
        {"torch.jit.script": lambda: torch.jit.script(network).save("network.pt")},
    )
    yield (
        "save and load a stack",
        lambda: pickle.loads(pickle.dumps(ours)),
        {"A pickle of MLPClassifier": lambda: pickle.loads(pickle.dumps(theirs))},
    )
    yield from methods(
        StackRegressor(size.widths(), **SCHEDULE),
        MLPRegressor(hidden_layer_sizes=size.widths(), max_iter=5),
        ["fit"],
        X,
        X[:, 0] * X[:, 1],
    )
    certified = StackClassifier(size.widths(), radius=0.1, **SCHEDULE).fit(X, y)
    yield "certified_radius", lambda: certified.certified_radius(X), {}


def sparse_tables(size):
    X = sparse.random_array(
        (size.rows // 4, 30 * size.columns), density=0.003, dtype=np.float32, rng=0
    ).tocsr()
    y = np.arange(X.shape[0]) % 7
    pair = StackClassifier(size.widths(), **SCHEDULE), MLPClassifier(size.widths(), max_iter=5)
    for name, *calls in methods(*pair, ["fit", "predict"], X, y):
        yield f"{name}, sparse", *calls
    others = orthonormal_networks(size, X.toarray(), y)
    yield "StackClassifier.fit, sparse", lambda: pair[0].fit(X, y), others


def export(size):
    gru, example = torch.nn.GRU(size.columns, size.hidden), torch.rand(3, 2, size.columns)
    yield (
        "export of a GRU",
        None,
        {"torch.jit.trace": lambda: torch.jit.trace(gru, example).save("gru.pt")},
    )


GROUPS = [geometry, layers, stacks, sparse_tables, export]


def median_times(calls):
    """The calls take turns, so that a noisy machine slows all alike."""
    times = [[seconds_of(call)] for call in calls]
    while sum(map(sum, times)) < 2 or (len(times[0]) < 3 and sum(map(sum, times)) < 10):
        for call, each in zip(calls, times, strict=True):
            each.append(seconds_of(call))
    return [statistics.median(each) for each in times]


def run(*command):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(command, check=True, capture_output=True, env=environment).stdout


def milliseconds(seconds):
    return "" if seconds is None else f"{float(f'{1000 * seconds:.2g}'):,g}"


def row(name, size, cpp, other, alternatives):
    times = median_times([call for call in [other, *alternatives.values()] if call])
    ours = times.pop(0) if other else None
    theirs, best = min(zip(times, alternatives, strict=True), default=(None, ""))
    speedup = f"{float(f'{theirs / (ours or cpp):.2g}'):g}" if theirs else ""
    cells = [name, size, *map(milliseconds, [cpp, ours, theirs]), best, speedup]
    return f"| {' | '.join(cells)} |"


def command_line(programs, mnist):
    script = [sys.executable, Path(__file__).with_name("plain_pytorch.py"), mnist]

    def command(line):
        out = [] if line.startswith("evaluate") else ["--out", line.split()[0], "--overwrite"]
        return f"mnist {line}", lambda: run(
            programs / "mnist", *line.split(), "--data", mnist, *out
        )

    for method in ["plain", "lie --retraction polar"]:
        yield (
            *command(f"train --method {method} --epochs 3"),
            {"A PyTorch script": partial(run, *script)},
        )
    model = "train/model.pt"
    yield *command(f"evaluate --model {model}"), {"A PyTorch script": partial(run, *script, model)}
    for line in [
        "certify --model train/stack.pt",
        "autoencode --pretrain-epochs 1 --epochs 1",
        "sample --epochs 1 --ais-steps 1000",
    ]:
        yield *command(line), {}


def measure(programs, mnist, wanted):
    """Lines of the table."""
    output = run(programs / "benchmarks", "--benchmark_filter=feature/", "--benchmark_format=json")
    cpp = {
        tuple(each["name"].split("/")[1:3]): each["real_time"] / 1000
        for each in json.loads(output)["benchmarks"]
    }
    yield "| Feature | Input | C++ | Python or shell | Alternative | Which | Speed-up |"
    yield "|---|---|--:|--:|--:|---|--:|"
    for group in [*GROUPS, command_line]:
        if wanted and group.__name__ not in wanted:
            continue
        inputs = (
            {"MNIST": (programs, mnist)}
            if group is command_line
            else {label: (size,) for label, size in SIZES.items()}
        )
        for label, arguments in inputs.items():
            for name, ours, alternatives in group(*arguments):
                yield row(name, label, cpp.get((name, label)), ours, alternatives)


def main():
    programs, mnist = (Path(folder).resolve() for folder in sys.argv[1:3])
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        os.chdir(folder)
        for line in measure(programs, mnist, sys.argv[3:]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
