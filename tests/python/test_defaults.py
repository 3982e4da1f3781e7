"""With no settings, on raw tables, beside scikit-learn's linear models."""

import numpy as np
import pytest
from conftest import SEED
from liestack.sklearn import StackClassifier, StackRegressor
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import (
    KFold,
    RepeatedStratifiedKFold,
    StratifiedShuffleSplit,
    cross_val_score,
)
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def halves(repeats):
    return RepeatedStratifiedKFold(n_splits=2, n_repeats=repeats, random_state=SEED)


def one_split(rows):
    return StratifiedShuffleSplit(1, train_size=rows, random_state=SEED)


# Each is split until so many rows are scored that chance is far smaller than the test's margin.
TABLES = {
    "wine": (*datasets.load_wine(return_X_y=True), halves(4)),
    "breast cancer": (*datasets.load_breast_cancer(return_X_y=True), halves(2)),
    "digits": (*datasets.load_digits(return_X_y=True), one_split(900)),
    "moons": (*datasets.make_moons(2400, noise=0.15, random_state=SEED), one_split(320)),
    "diabetes": (
        *datasets.load_diabetes(return_X_y=True, scaled=False),
        KFold(5, shuffle=True, random_state=SEED),
    ),
}


def scores(ours, linear, table, scoring=None):
    X, y, folds = TABLES[table]
    means = [
        cross_val_score(model, X.astype(np.float32), y, cv=folds, scoring=scoring).mean()
        for model in [ours, make_pipeline(StandardScaler(), linear)]
    ]
    print(f"\n{table}: {means[0]:.4f} by {ours.layer} layers, {means[1]:.4f} by {linear}")
    return means


@pytest.mark.parametrize("layer", ["lie", "rbm"])
@pytest.mark.parametrize(
    ("table", "lead"), [("wine", -1.5), ("breast cancer", -1.5), ("digits", -1.5), ("moons", 5)]
)
def test_a_classifier_keeps_up_with_logistic_regression_or_leads(layer, table, lead):
    ours, linear = scores(
        StackClassifier(layer=layer, random_state=SEED), LogisticRegression(), table
    )
    assert 100 * (ours - linear) >= lead


@pytest.mark.parametrize("layer", ["lie", "rbm"])
def test_a_regressor_is_within_3_percent_of_ridge_regression(layer):
    model = StackRegressor(layer=layer, random_state=SEED)
    ours, linear = scores(model, RidgeCV(), "diabetes", "neg_mean_squared_error")
    assert ours / linear <= 1.03


def test_at_the_defaults_too_a_weight_is_a_number_of_copies():
    X, y, _ = TABLES["wine"]
    counts = np.random.default_rng(SEED).integers(3, size=len(y))
    weighted = StackClassifier(random_state=SEED).fit(X[::-1], y[::-1], counts[::-1])
    repeated = StackClassifier(random_state=SEED).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


def test_a_common_factor_on_the_weights_changes_nothing():
    X, y, _ = TABLES["breast cancer"]
    plain = StackClassifier(random_state=SEED).fit(X, y)
    for factor in [1000, 3000.5]:
        model = StackClassifier(random_state=SEED).fit(X, y, np.full(len(y), factor))
        assert model.plan_ == plain.plan_
        np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-4)


def test_skewed_counts_are_extrapolated_as_by_ridge_regression():
    rng = np.random.default_rng(SEED)
    X = np.exp(1.5 * rng.normal(size=(1400, 1)) + 0.3 * rng.normal(size=(1400, 6)))
    y = X @ np.arange(1, 7) + 0.1 * rng.normal(size=1400)
    assert StackRegressor(random_state=SEED).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.99


def test_an_easy_wide_table_gets_a_narrow_stack_and_no_pretraining():
    rng = np.random.default_rng(SEED)
    y = np.arange(600) % 2
    X = rng.normal(size=(600, 1000)) + 0.5 * y[:, None]
    model = StackClassifier(random_state=SEED).fit(X[:200], y[:200])
    assert model.hidden_layer_sizes_ == (64, 32) and model.plan_["layer 1"]["steps"] == 0
    assert model.plan_["fine-tuning"]["steps"] < 500 and model.score(X[200:], y[200:]) > 0.98


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_on_sparse_words_a_classifier_is_level_with_the_mlp():
    rng = np.random.default_rng(SEED)
    y = rng.random(4000) < 0.2
    chances = 1 / np.arange(10, 410) * np.exp(1.2 * rng.normal(size=(2, 400)))
    X = TfidfTransformer().fit_transform(rng.poisson(3 * chances[y * 1] / 4))
    ours, theirs = (
        1 - kind(random_state=SEED).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for kind in [StackClassifier, MLPClassifier]
    )
    assert ours < 1.15 * theirs
