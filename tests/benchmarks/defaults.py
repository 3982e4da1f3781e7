"""The estimators' defaults beside scikit-learn's, on one thread.

defaults.py tables FOLDER    FOLDER/classification and FOLDER/regression hold svmlight files.
defaults.py pca FOLDER       The same files.
defaults.py labels FOLDER    FOLDER holds MNIST's IDX files.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from liestack.sklearn import LieAutoencoder, StackClassifier, StackRegressor
from plain_pytorch import read_digits
from scipy import sparse, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_svmlight_file
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits


def read_tables(folder):
    for path in sorted(folder.glob("*/*")):
        X, y = load_svmlight_file(path, zero_based=True)
        is_sparse = X.nnz < 0.04 * X.shape[0] * X.shape[1]
        yield path.stem, path.parent.name == "classification", X if is_sparse else X.toarray(), y


def seconds_to_fit(model, *data):
    start = time.perf_counter()
    model.fit(*data)
    return time.perf_counter() - start


def contenders(classifies, is_sparse, seed):
    if classifies:
        ours, linear = StackClassifier(random_state=seed), LogisticRegression(max_iter=1000)
        mlp = MLPClassifier(random_state=seed)
    else:
        ours, linear = StackRegressor(random_state=seed), RidgeCV()
        mlp = TransformedTargetRegressor(
            MLPRegressor(random_state=seed), transformer=StandardScaler()
        )
    return ours, *(make_pipeline(StandardScaler(with_mean=not is_sparse), m) for m in [linear, mlp])


def tables(folder):
    ratios = []
    for name, classifies, X, y in read_tables(folder):
        runs = []
        for seed in range(5 if len(y) <= 600 else 3 if len(y) <= 12_000 else 1):
            train, test, known, unknown = train_test_split(
                X, y, random_state=seed, stratify=y if classifies else None
            )
            for model in contenders(classifies, sparse.issparse(X), seed):
                seconds = seconds_to_fit(model, train, known)
                if classifies:
                    loss = log_loss(unknown, model.predict_proba(test), labels=model.classes_)
                else:
                    loss = root_mean_squared_error(unknown, model.predict(test))
                runs.append([loss, seconds])
        ours, linear, mlp = np.reshape(runs, (-1, 3, 2)).mean(0)
        ratios.append([ours[0] / min(linear[0], mlp[0]), ours[1] / max(0.25, mlp[1])])
        print(f"{name}: loss {ratios[-1][0]:.2f}, time {ratios[-1][1]:.2f}", flush=True)
    loss, seconds = stats.gmean(ratios)
    print(f"loss {loss:.2f}, worst {max(ratios)[0]:.2f}, time {seconds:.2f}")


def pca(folder):
    for name, _, X, _ in read_tables(folder):
        count = min(16, X.shape[1] // 2)
        ours, theirs = (
            1000 * min(seconds_to_fit(model, X) for _ in range(3))
            for model in [LieAutoencoder(count), PCA(count)]
        )
        share = ours / max(10 * theirs, 10)
        print(f"{name} {X.shape}: {ours:.1f} ms, PCA {theirs:.1f} ms, {share:.2f} of the goal")


def labels(folder):
    (X, y), test = ([part.numpy() for part in read_digits(folder, s)] for s in ["train", "t10k"])
    for layer in ["rbm", "lie", "sparse"]:
        scores = []
        for seed in range(5):
            draw = np.random.default_rng(seed).permutation(len(y))
            known = np.concatenate([draw[y[draw] == digit][:10] for digit in range(10)])
            partly = np.where(np.isin(np.arange(len(y)), known), y, -1)
            model = StackClassifier(layer=layer, unlabelled=-1, random_state=seed)
            scores.append(
                [model.fit(*data).score(*test) for data in [(X[known], y[known]), (X, partly)]]
            )
        alone, with_all = 100 * np.mean(scores, axis=0)
        print(f"{layer}: {alone:.1f}% alone, {with_all:.1f}% with the unlabelled rows", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("measure", choices=["tables", "pca", "labels"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        globals()[arguments.measure](arguments.folder)
