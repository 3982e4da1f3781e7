"""The RBM estimator as a model of its data."""

import itertools
import pickle

import numpy as np
import pytest
from conftest import SEED
from liestack.sklearn import RBM
from scipy.special import logsumexp
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import minmax_scale

PARAMETERS = ["components_", "intercept_hidden_", "intercept_visible_"]
SHARES = np.array([0.5, 0.3, 0.2])


class Mixture:
    """Three prototypes of 36 bits that lie far apart, with 3% of the bits flipped."""

    chances = 0.03 + 0.94 * np.eye(3).repeat(12, axis=1)

    def __init__(self, rows, seed):
        draw = np.random.default_rng([SEED, seed])
        self.rows = 1.0 * (draw.random((rows, 36)) < self.chances[draw.choice(3, rows, p=SHARES)])
        each = self.rows @ np.log(self.chances).T + (1 - self.rows) @ np.log1p(-self.chances).T
        self.likelihood = logsumexp(each, b=SHARES, axis=1).mean()


@pytest.fixture(scope="module")
def tempered():
    return RBM(8, rule="tempered", n_iter=200, random_state=SEED).fit(Mixture(1500, 0).rows)


def test_tempering_comes_near_the_true_likelihood_and_samples_the_modes_in_their_shares(tempered):
    held = Mixture(1000, 1)
    assert tempered.log_likelihood(held.rows).mean() > held.likelihood - 0.25
    assert 0.1 < tempered.swap_rates_.min() <= tempered.swap_rates_.max() < 1
    modes = tempered.sample(2000, sweeps=300).reshape(-1, 3, 12).sum(2).argmax(1)
    np.testing.assert_allclose(np.bincount(modes) / 2000, SHARES, atol=0.09)


def test_the_defaults_are_far_ahead_of_independent_columns_and_resist_few_rows():
    held = Mixture(1000, 1)  # Independent columns are 16 nats below its likelihood.
    rbm = RBM(16, random_state=SEED).fit(Mixture(60, 2).rows)
    assert rbm.log_likelihood(held.rows).mean() > held.likelihood - 5
    assert rbm.plan_["layer 1"]["pilots"] > 0 and rbm.plan_["layer 1"]["weight_decay"] > 0


def test_default_features_of_wine_classify_at_least_as_well_as_bernoulli_rbms():
    X, y = datasets.load_wine(return_X_y=True)
    X, X_held, y, y_held = train_test_split(minmax_scale(X), y, random_state=SEED, stratify=y)
    ours, theirs = (
        make_pipeline(kind(64, random_state=SEED), LogisticRegression()).fit(X, y)
        for kind in [RBM, BernoulliRBM]
    )
    assert ours.score(X_held, y_held) >= max(0.6, theirs.score(X_held, y_held))


def test_a_rate_that_is_given_brings_bernoulli_rbms_training():
    rbm = RBM(4, learning_rate=0.05).fit(Mixture(50, 0).rows)
    plain = {"lr": 0.05, "batch_size": 10, "epochs": 10, "final_lr_share": 1, "momentum": 0}
    assert (plain | {"weight_decay": 0, "centring": False}).items() <= rbm.plan_["layer 1"].items()
    assert rbm.h_samples_.shape == (10, 4)


def test_impute_fills_the_gaps_and_nothing_else(tempered):
    rows = Mixture(40, 3).rows
    gaps = np.random.default_rng(SEED).random(rows.shape) < 0.3
    given = np.where(gaps, np.nan, rows)
    filled = tempered.impute(given)
    np.testing.assert_array_equal(filled[~gaps], rows[~gaps])
    assert np.isnan(given[gaps]).all()
    assert ((filled > 0.5) == rows)[gaps].mean() > 0.92


def test_gaussian_samples_and_imputed_values_follow_the_datas_correlations():
    draw = np.random.default_rng(SEED)
    X = (draw.normal(size=(1500, 1)) + 0.35 * draw.normal(size=(1500, 5))) * [1, 10, 100, 1, 0.1]
    rbm = RBM(14, visible_units="gaussian", n_iter=250, random_state=SEED).fit(X + 50)
    samples = rbm.sample(1000, sweeps=300)
    np.testing.assert_allclose(np.corrcoef(samples.T), np.corrcoef(X.T), atol=0.13)
    np.testing.assert_allclose(samples.std(0), X.std(0), rtol=0.25)
    given = X[:100] + 50
    given[:, 2] = np.nan
    assert np.std(rbm.impute(given, sweeps=100)[:, 2] - 50 - X[:100, 2]) < 55  # The best is 39.


def test_free_energy_ranks_single_mutants_as_their_probabilities_do():
    states = np.array(list(itertools.product(range(3), repeat=4)))
    rbm = RBM(3, visible_units="categorical", categories=3)
    rbm.components_ = weight = np.random.default_rng(SEED).normal(size=(3, 12))
    energy = -np.logaddexp(0, np.eye(3)[states].reshape(-1, 12) @ weight.T).sum(1)
    np.testing.assert_allclose(rbm.free_energy(states), energy)
    np.testing.assert_allclose(rbm.log_likelihood(states), -energy - logsumexp(-energy))


def test_log_z_is_kept_until_the_model_changes(tempered, monkeypatch):
    rbm, rows = pickle.loads(pickle.dumps(tempered)), Mixture(5, 1).rows
    core, runs = type(rbm._layer.core), []
    anneal = core.estimate_log_partition
    monkeypatch.setattr(core, "estimate_log_partition", lambda *a: runs.append(1) or anneal(*a))
    together = rbm.log_likelihood(rows, exact=False, steps=500)
    assert rbm.log_likelihood(rows[:1], exact=False, steps=500) == pytest.approx(together[:1])
    assert len(runs) == 1
    rbm.intercept_hidden_[0] += 3
    value, error = rbm.log_partition(exact=False, steps=500)
    assert value == pytest.approx(rbm.log_partition()[0], abs=0.1 + 4 * error)
    assert len(runs) == 2


@pytest.mark.parametrize("value", [0.5, 2])
def test_real_values_have_no_likelihood_under_bernoulli_units(tempered, value):
    with pytest.raises(ValueError, match="Gaussian units"):
        tempered.log_likelihood(np.full((1, 36), value))


def test_columns_of_any_two_values_have_a_likelihood():
    X = np.array(list(itertools.product([-1, 1], [3, 7.3])))
    assert np.exp(RBM(2, n_iter=1).fit(X).log_likelihood(X)).sum() == pytest.approx(1)


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("hidden", ["gaussian", "relu"])
def test_unbounded_hidden_units_train_by_long_chains(visible, hidden):
    X = minmax_scale(datasets.load_breast_cancer().data)
    options = {"visible_units": visible, "hidden_units": hidden, "random_state": SEED}
    codes = RBM(16, rule="cd", k=10, n_iter=100, **options).fit(X).transform(X)
    assert np.abs(np.corrcoef(X.mean(1), codes[:, codes.std(0) > 0].T)[0, 1:]).max() > 0.8


def test_partial_fit_follows_set_params():
    X = Mixture(20, 0).rows
    stepped = [RBM(4, rule="cd", k=k, random_state=SEED) for k in [1, 1, 5]]
    for rbm in stepped:
        rbm.components_ = np.random.default_rng(SEED).normal(size=(4, 36))
    stepped[1].set_params(k=5)
    short, changed, long = (rbm.partial_fit(X).components_ for rbm in stepped)
    np.testing.assert_array_equal(changed, long)
    assert not np.array_equal(changed, short)


def test_parameters_can_be_assigned_before_any_fit_in_any_order():
    X = Mixture(20, 0).rows
    theirs = BernoulliRBM(4, random_state=SEED).fit(X)
    for order in itertools.permutations(PARAMETERS):
        ours = RBM(4)
        for name in order:
            setattr(ours, name, getattr(theirs, name))
        np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
        np.testing.assert_allclose(ours.free_energy(X), theirs._free_energy(X))
