"""With no settings, on raw tables, beside scikit-learn's linear models."""

import numpy as np
import pytest
from conftest import SEED
from liestack.sklearn import StackClassifier, StackRegressor
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import (
    KFold,
    RepeatedStratifiedKFold,
    StratifiedShuffleSplit,
    cross_val_score,
)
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
