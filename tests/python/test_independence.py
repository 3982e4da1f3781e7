"""An estimator's results depend on its arguments and the data, and on nothing else."""

import pickle
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from conftest import SEED
from liestack.sklearn import RBM, LieAutoencoder, StackClassifier, StackRegressor
from scipy import sparse
from sklearn.base import clone

BRIEF = dict(pretrain_epochs=2, epochs=4, random_state=SEED)
ESTIMATORS = [
    StackClassifier(**BRIEF),
    StackClassifier(8, radius=0.1, **BRIEF),
    StackClassifier(40, layer="sparse", dropout=0.1, **BRIEF),
    StackRegressor(layer="rbm", validation_fraction=0.2, **BRIEF),
    LieAutoencoder(random_state=SEED),
    RBM(6, n_iter=2, random_state=SEED),
    RBM(6, n_iter=2, visible_units="gaussian", centred=True, random_state=SEED),
]
METHODS = ["predict", "predict_proba", "transform", "score_samples"]

random = np.random.default_rng(SEED)
X = (random.normal(size=(60, 24)) * (random.random((60, 24)) < 0.4)).astype("f4")
y = (X[:, :12].sum(axis=1) > 0).astype(int)

each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda it: type(it).__name__)


def outputs(estimator, rows):
    methods = [name for name in METHODS if hasattr(estimator, name)]
    if getattr(estimator, "visible_units", "") == "gaussian":
        methods.remove("score_samples")
    results = [getattr(estimator, name)(rows) for name in methods]
    if getattr(estimator, "radius", 0):
        results.append(estimator.certified_radius(rows))
    if hasattr(estimator, "inverse_transform"):
        results.append(estimator.inverse_transform(results[0]))
    if hasattr(estimator, "log_partition"):
        log_z, _ = estimator.log_partition(exact=False, steps=5)
        results.append(estimator.free_energy(rows) + log_z)
    return results


def results(estimator, rows=X):
    return outputs(pickle.loads(pickle.dumps(clone(estimator).fit(rows, y))), X)


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


@each_estimator
def test_none_of_torchs_settings_changes_a_bit(estimator):
    expected = results(estimator)
    for ambient in [
        setting(torch.set_default_device, "meta", None),
        setting(torch.set_default_dtype, torch.float64, torch.float32),
        setting(torch.set_default_dtype, torch.bfloat16, torch.float32),
        setting(torch.set_float32_matmul_precision, "medium", "highest"),
        torch.no_grad(),
        torch.inference_mode(),
        torch.autocast("cpu"),
    ]:
        with ambient:
            assert_same(results(estimator), expected)


def test_nor_does_the_default_type_change_the_choices_of_a_default_fit():
    estimator = StackClassifier(32, layer="rbm", pretrain_epochs=2, random_state=SEED)
    expected = results(estimator)
    with setting(torch.set_default_dtype, torch.float64, torch.float32):
        assert_same(results(estimator), expected)


def test_another_threads_draws_neither_change_a_fit_nor_are_changed_by_it():
    expected = [results(estimator) for estimator in ESTIMATORS]
    draws, done = [], threading.Event()

    def draw():
        while not done.wait(1e-4):
            draws.append(torch.rand(100)[0].item())

    torch.manual_seed(5)
    thread = threading.Thread(target=draw)
    thread.start()
    try:
        for estimator, wanted in zip(ESTIMATORS, expected, strict=True):
            assert_same(results(estimator), wanted)
        wide = [LieAutoencoder(300, epochs=0, random_state=0) for _ in range(5)]  # Slow to make.
        assert len({each.fit(np.eye(2, 600)).components_.tobytes() for each in wide}) == 1
    finally:
        done.set()
        thread.join()
    torch.manual_seed(5)
    assert draws and draws == [torch.rand(100)[0].item() for _ in draws]


@each_estimator
def test_sparse_rows_fit_to_the_same_bits_and_any_batch_gives_the_same_outputs(estimator):
    expected = results(estimator)
    assert_same(results(estimator, sparse.csc_array(X)), expected)
    fitted = clone(estimator).fit(X, y)
    for rows, some in [(X, slice(3, 4)), (sparse.csr_array(X), slice(60))]:
        for ours, theirs in zip(outputs(fitted, rows[some]), expected, strict=True):
            np.testing.assert_allclose(ours, theirs[some], rtol=1e-4, atol=1e-4)


def test_data_too_large_to_sort_also_fits_to_the_same_bits_when_sparse():
    rows = sparse.random(60, 20_000, 0.01, "csr", "f4", random_state=SEED)
    fits = [LieAutoencoder(2, epochs=1, random_state=0).fit(it) for it in [rows, rows.toarray()]]
    np.testing.assert_array_equal(fits[0].components_, fits[1].components_)


def test_sparse_rows_with_a_column_of_timestamps_are_predicted_as_dense_ones():
    labels = np.arange(600) % 30
    dense = np.c_[np.eye(30)[labels], np.full(600, 1.7e9)].astype("f4")
    model = StackClassifier(64, epochs=20, random_state=SEED).fit(sparse.csr_array(dense), labels)
    assert model.score(sparse.csr_array(dense), labels) == model.score(dense, labels) == 1


@each_estimator
def test_long_doubles_are_taken_as_float64(estimator):
    fits = [clone(estimator).fit(X.astype(kind), y.astype(kind)) for kind in ["g", "d"]]
    np.testing.assert_equal(outputs(fits[0], X.astype("g")), outputs(fits[1], X.astype("d")))


@pytest.mark.parametrize("size", [1e300, 1e30, 1e-30, 1e-300])
def test_float32_inputs_learn_targets_of_any_size(size):
    targets = X[:, 0].astype("f8")
    model = StackRegressor(16, epochs=60, learning_rate=0.02, random_state=SEED)
    errors = model.fit(X[:, :2], size * targets).predict(X[:, :2]) / size - targets
    assert errors.std() < 0.2 * targets.std()
