"""The RBM as a model of data, on one thread.

densities FOLDER   Test log-likelihoods on the `datasets` of UCLA-StarAI/Density-Estimation-Datasets
imputing FOLDER    Filling a fifth of the test entries, beside scikit-learn's imputers
abalone FILE       The same two for real values: a CSV of abalone's seven measurements
speed FOLDER       A tempered step on MNIST, and Gibbs steps beside DsysDML/rbms if it is installed
"""

import argparse
import importlib.util
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from liestack.sklearn import RBM
from peers import ratio, seconds_of
from plain_pytorch import read_digits
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

SETS = ["nltcs", "mushrooms", "plants", "jester", "dna"]


def read_set(folder, name, part):
    return np.loadtxt(folder / name / f"{name}.{part}.data", delimiter=",", dtype=np.float32)


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def likelihood(rbm, rows):
    """With the steps of AIS raised fourfold until the estimate stays within its error, or 0.03."""
    steps, last = 2000, rbm.log_partition(steps=500)[0]
    value, error = rbm.log_partition(steps=steps)
    while abs(value - last) > max(0.03, 2 * error) or error > 0.1:
        if steps >= 128_000:
            return f"{rbm.log_likelihood(rows, steps=steps).mean():.2f}, unsettled"
        steps, last = 4 * steps, value
        value, error = rbm.log_partition(steps=steps)
    return f"{rbm.log_likelihood(rows, steps=steps).mean():.2f} ± {error:.2f}"


def densities(folder, names):
    print("| Data | Independent columns | `RBM()` | Seconds | Tempered | Seconds |")
    for name in names:
        train, test = (read_set(folder, name, part) for part in ["train", "test"])
        means = (train.sum(0) + 1) / (len(train) + 2)
        cells = [name, f"{(test @ np.log(means) + (1 - test) @ np.log1p(-means)).mean():.2f}"]
        for rbm in [RBM(random_state=0), RBM(128, rule="tempered", random_state=0)]:
            seconds = timed(rbm.fit, train)[1]
            cells += [likelihood(rbm, test), f"{seconds:.0f}"]
        print("|", " | ".join(cells), "|", flush=True)


def compare_imputers(name, rbm, train, test):
    """The root mean squared error of the filled entries, and the seconds to fit and to fill."""
    gaps = np.random.default_rng(0).random(test.shape) < 0.2
    given, cells = np.where(gaps, np.nan, test), [name]
    ends = {"min_value": train.min(0), "max_value": train.max(0) + 1e-6}
    peers = [
        SimpleImputer(),
        *(KNNImputer(n_neighbors=count) for count in [5, 20, 80]),
        # Its own regression fails on one-hot columns, and on complete rows it would stop at once.
        *(IterativeImputer(Ridge(decay), tol=0, **ends) for decay in [1, 30]),
    ]
    for fit, fill in [*((each.fit, each.transform) for each in peers), (rbm.fit, rbm.impute)]:
        seconds = timed(fit, train)[1]
        filled, more = timed(fill, given)
        cells.append(f"{np.sqrt(np.mean((filled - test)[gaps] ** 2)):.3f} ({seconds + more:.0f} s)")
    print("| Data | Means | 5 neighbours | 20 | 80 | Iterative, ridge 1 | 30 | `RBM` |")
    print("|", " | ".join(cells), "|", flush=True)


def imputing(folder, names):
    for name in names:
        train, test = (read_set(folder, name, part) for part in ["train", "test"])
        compare_imputers(name, RBM(128, rule="tempered", random_state=0), train, test[:1000])


def abalone(file, _):
    train, test = train_test_split(np.loadtxt(file, delimiter=","), random_state=0)
    pairs = np.triu_indices(train.shape[1], 1)
    print(f"The data's mean correlation: {np.corrcoef(train.T)[pairs].mean():.2f}")
    for units, rule in [(14, "pcd"), (14, "tempered"), (256, "pcd")]:
        rbm = RBM(units, rule=rule, visible_units="gaussian", random_state=0).fit(train)
        correlation = np.corrcoef(rbm.sample(2000).T)[pairs].mean()
        print(f"{units} units, {rule}: {likelihood(rbm, test)}; of samples: {correlation:.2f}")
    standard = [(part - train.mean(0)) / train.std(0) for part in [train, test]]
    rbm = RBM(128, rule="tempered", visible_units="gaussian", random_state=0)
    compare_imputers("abalone", rbm, *standard)


def speed(folder, _):
    images = read_digits(folder, "train")[0].round()
    for visible, hidden in [(784, 500), (784, 128), (112, 128)]:
        X = images[:, 392 - visible // 2 : 392 + visible // 2].contiguous().numpy()
        rbm = RBM(hidden, rule="tempered", n_iter=1, random_state=0).fit(X[:100])
        chains, weight = torch.tensor(rbm.h_samples_), torch.tensor(rbm.components_)
        batch = torch.tensor(X[:132])

        def products(chains=chains, weight=weight, batch=batch):
            for _ in range(50):
                (chains @ weight) @ weight.T
                (batch @ weight.T).T @ batch

        before = seconds_of(products)
        seconds = seconds_of(lambda rbm=rbm, X=X: rbm.set_params(n_iter=4).fit(X)) / 48
        cost = 2 * seconds / (before + seconds_of(products))
        print(f"{visible}×{hidden}: a tempered step takes {cost:.2f} times its products")
        if importlib.util.find_spec("rbms"):
            speedup = speedup_over_rbms(rbm, X[: len(chains)])
            print(f"  Gibbs steps of as many chains are {speedup:.1f} times as fast as in rbms")


def speedup_over_rbms(rbm, rows):
    from rbms.bernoulli_bernoulli.classes import BBRBM  # noqa: PLC0415

    parameters = [rbm.components_.T.copy(), rbm.intercept_visible_, rbm.intercept_hidden_]
    peer = BBRBM(*map(torch.tensor, parameters))
    chains = peer.init_chains(len(rows), start_v=torch.tensor(rows))
    return ratio(lambda: peer.sample_state(chains, 50), lambda: rbm.gibbs(rows, 50), 3)


def main():
    suites = {suite.__name__: suite for suite in [densities, imputing, abalone, speed]}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=suites)
    parser.add_argument("path", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "(?s).*Early stopping criterion")
    with threadpool_limits(1):
        suites[arguments.suite](arguments.path, arguments.sets)


if __name__ == "__main__":
    main()
