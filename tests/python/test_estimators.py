import _thread
import pickle
import subprocess
import threading

import numpy as np
import pandas
import pytest
import torch
from conftest import SEED, TOOLS
from liestack.sklearn import RBM, LieAutoencoder, StackClassifier, StackRegressor
from scipy import sparse
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

# The checks fit hundreds of models, so these train more briefly than by default.
BRIEF = dict(pretrain_epochs=2, epochs=30)


@parametrize_with_checks(
    [
        RBM(n_iter=10),
        LieAutoencoder(epochs=5),
        StackClassifier(**BRIEF),
        StackRegressor(layer="rbm", **BRIEF),
    ]
)
def test_scikit_learns_own_check(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def digits():
    return (datasets.load_digits().data[:600] > 7).astype(float)


@pytest.mark.parametrize("kind", [LieAutoencoder, StackClassifier])
def test_the_retraction_reaches_every_stage_and_does_as_well(kind, digits):
    y = datasets.load_digits().target[:600]
    polar, geodesic = (
        kind(epochs=20, retraction=name, random_state=SEED).fit(digits, y)
        for name in ["polar", "geodesic"]
    )
    assert {plan["retraction"] for plan in polar.plan_.values()} == {"polar"}
    assert polar.loss_curve_ != geodesic.loss_curve_
    assert polar.loss_curve_[-1] < 1.2 * geodesic.loss_curve_[-1]


@pytest.fixture(scope="module")
def machine(digits):
    return RBM(12, learning_rate=0.1, random_state=SEED).fit(digits)


def twin_in_scikit_learn(rbm):
    twin = BernoulliRBM(rbm.n_components, random_state=SEED)
    for name in ["components_", "intercept_hidden_", "intercept_visible_"]:
        setattr(twin, name, getattr(rbm, name))
    return twin


def test_the_rbm_has_bernoulli_rbms_arguments_and_its_attributes_mean_the_same(machine, digits):
    assert BernoulliRBM().get_params().keys() <= RBM().get_params().keys()
    assert machine.h_samples_.shape == (10, 12)
    twin = twin_in_scikit_learn(machine)
    np.testing.assert_allclose(machine.transform(digits), twin.transform(digits), atol=1e-12)
    starts = digits[:1].repeat(4000, axis=0)
    np.testing.assert_allclose(machine.gibbs(starts).mean(0), twin.gibbs(starts).mean(0), atol=0.05)
    assert machine.gibbs(digits[0]).shape == (64,) and machine.gibbs(digits).dtype == bool


def test_the_rbm_learns_as_well_as_bernoulli_rbm_by_fit_and_by_partial_fit(machine, digits):
    judge = pickle.loads(pickle.dumps(machine))

    def likelihood(rbm):
        for name in ["components_", "intercept_hidden_", "intercept_visible_"]:
            setattr(judge, name, getattr(rbm, name))
        return judge.log_likelihood(digits, exact=True).mean()

    def likelihood_by_partial_fit(rbm):
        # At a constant rate it swings by a nat or two from step to step, so many are averaged.
        late = []
        for step, batch in enumerate(np.split(np.tile(digits, (10, 1)), 600), 1):
            rbm.partial_fit(batch)
            if step > 400 and step % 20 == 0:
                late.append(likelihood(rbm))
        return np.mean(late)

    bar = likelihood_by_partial_fit(BernoulliRBM(12, random_state=SEED)) - 1
    assert likelihood(machine) > bar
    assert likelihood_by_partial_fit(RBM(12, random_state=SEED)) > bar
    np.testing.assert_allclose(
        machine.log_likelihood(digits, exact=False, steps=1000),
        machine.log_likelihood(digits, exact=True),
        atol=0.1,
    )


def test_a_rows_score_is_its_own_and_is_the_pseudo_likelihood_on_average(machine, digits):
    scores = machine.score_samples(digits)
    np.testing.assert_allclose(machine.score_samples(sparse.csr_array(digits[::-3])), scores[::-3])
    energy = twin_in_scikit_learn(machine)._free_energy
    flips = [energy(abs(digits - unit)) - energy(digits) for unit in np.eye(64)]
    assert scores.mean() == pytest.approx(
        -np.logaddexp(0, -np.array(flips)).sum(0).mean(), rel=0.25
    )


def test_the_rbm_takes_our_rules_and_units():
    states = np.random.default_rng(SEED).integers(4, size=(300, 1)).repeat(5, axis=1)
    rbm = RBM(8, visible_units="categorical", rule="cd", k=3, n_iter=None, random_state=SEED).fit(
        states
    )
    assert rbm.components_.shape == (8, 20)
    assert rbm.log_likelihood(states, exact=True).mean() > -2.5  # Independent units give −6.9.
    assert (rbm.gibbs(states) == states).mean() > 0.9


def test_an_unscaled_lie_autoencoder_reconstructs_raw_wine_as_well_as_pca():
    X = datasets.load_wine().data
    pca = PCA(3).fit(X)
    best = np.linalg.norm(pca.inverse_transform(pca.transform(X)) - X, axis=1).mean()
    lie = LieAutoencoder(3, scaled=False, random_state=SEED).fit(X)
    assert np.linalg.norm(lie.inverse_transform(lie.transform(X)) - X, axis=1).mean() < best


@pytest.mark.parametrize("count", [2, 3])
def test_a_lie_autoencoders_components_are_those_of_pca_on_clean_data(count):
    rng = np.random.default_rng(SEED)
    X = (rng.normal(size=(3000, 3)) * [2, 8, 4]) @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + 50
    lie, pca = LieAutoencoder(count, scaled=False, random_state=SEED).fit(X), PCA(count).fit(X)
    signs = np.sign((lie.components_ * pca.components_).sum(1, keepdims=True))
    np.testing.assert_allclose(lie.components_, signs * pca.components_, atol=0.15)
    np.testing.assert_allclose(lie.explained_variance_, pca.explained_variance_, rtol=0.03)
    np.testing.assert_array_equal(lie.components_.max(1), abs(lie.components_).max(1))


def test_a_lie_autoencoder_keeps_its_subspace_where_outlying_rows_take_that_of_pca():
    rng = np.random.default_rng(SEED)
    axes = np.linalg.qr(rng.normal(size=(20, 20)))[0]
    clean = rng.normal(size=(1000, 3)) @ axes[:3] + 0.01 * rng.normal(size=(1000, 20))
    X = np.vstack(
        [clean, 6 * rng.choice([-1, 1], size=(60, 1)) * axes[3] + 0.01 * rng.normal(size=(60, 20))]
    )

    def residual(model):
        return np.linalg.norm(
            model.fit(X).inverse_transform(model.transform(clean)) - clean, axis=1
        ).mean()

    assert residual(LieAutoencoder(3, scaled=False, random_state=SEED)) < 0.2 * residual(PCA(3))


@pytest.mark.parametrize(
    ("kind", "names", "mark"),
    [
        (StackClassifier, [3, 4, 5], -1),
        (StackClassifier, ["a", "b", "c"], -1),
        (StackRegressor, [0.5, 2, 9], np.nan),
    ],
)
def test_unlabelled_rows_are_pretrained_on_and_not_fine_tuned_on(kind, names, mark):
    X, y = datasets.load_wine(return_X_y=True)
    targets = [names[label] if i % 4 == 0 else mark for i, label in enumerate(y)]
    model = kind(unlabelled=mark, random_state=SEED).fit(X, targets)
    assert [plan["rows"] for plan in model.plan_.values()] == [178, 178, 45]
    assert list(getattr(model, "classes_", names)) == names
    assert model.score(X, np.array(names)[y]) > 0.7
    with pytest.raises(ValueError, match="no row has a target"):
        model.fit(X, [mark] * len(X))


@pytest.mark.parametrize(
    "mark, gap, container",
    [
        (-1, "-1", list),
        (-1, "-1", pandas.Series),
        (np.nan, None, list),
        (np.nan, None, pandas.array),
    ],
)
def test_unlabelled_rows_are_found_in_any_column_of_text_and_are_not_scored(mark, gap, container):
    X, y = datasets.load_wine(return_X_y=True)
    labels = container(["abc"[label] if i % 4 == 0 else gap for i, label in enumerate(y)])
    model = StackClassifier(unlabelled=mark, epochs=30, random_state=SEED).fit(X, labels)
    assert list(model.classes_) == list("abc")
    assert model.score(X, labels) == np.mean(model.predict(X[::4]) == np.array(list("abc"))[y[::4]])


def test_a_long_tail_of_targets_gets_units_that_follow_it_unless_the_features_hold_a_code():
    X = np.random.default_rng(SEED).lognormal(sigma=0.6, size=(500, 2))
    y = (X[:, 0] * X[:, 1]) ** 1.5
    coded = np.where(np.arange(500)[:, None] < 30, -9999, X)
    for rows, activation in [(X, "relu"), (coded, "sigmoid")]:
        chosen, named = (
            StackRegressor(activation=each, epochs=5, random_state=SEED).fit(rows, y).predict(X)
            for each in [None, activation]
        )
        np.testing.assert_array_equal(chosen, named)


def test_a_class_weight_is_a_weight_on_its_rows_in_fine_tuning():
    X = np.random.default_rng(SEED).normal(size=(400, 2))
    y = np.where(np.arange(400) % 5 == 0, "rare", "common")

    def chance_of_rare(**options):
        model = StackClassifier(4, epochs=40, random_state=SEED, **options)
        return model.fit(X, y).predict_proba(X)[:, 1].mean()

    assert chance_of_rare() == pytest.approx(0.2, abs=0.06)
    assert chance_of_rare(class_weight="balanced") == pytest.approx(0.5, abs=0.06)
    assert chance_of_rare(class_weight={"rare": 16}) == pytest.approx(0.8, abs=0.06)


def test_a_warm_start_goes_on_from_the_fitted_stack_and_a_failed_one_leaves_it():
    X, y = datasets.load_digits(return_X_y=True)
    model = StackClassifier(epochs=2, warm_start=True, random_state=SEED)
    for _ in range(3):
        model.fit(X, y)
    assert len(model.loss_curve_) == 6 and list(model.plan_) == ["fine-tuning"]
    assert model.loss_curve_[4] < 0.5 * model.loss_curve_[0]
    before = model.predict_proba(X)
    for wrong, cause in [((X[y < 9], y[y < 9]), "classes of the last fit"), ((X[:, 1:], y), "64")]:
        with pytest.raises(ValueError, match=cause):
            model.fit(*wrong)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_a_data_frame_with_string_labels_goes_through_a_pipeline_and_a_grid_search():
    iris = datasets.load_iris(as_frame=True)
    names = pandas.Series(iris.target_names[iris.target])
    pipeline = make_pipeline(
        LieAutoencoder(3).set_output(transform="pandas"),
        StackClassifier(dropout=0, input_noise=0, random_state=SEED),
    )
    search = GridSearchCV(pipeline, {"stackclassifier__epochs": [0, 40]}, cv=2).fit(
        iris.data, names
    )
    assert search.best_params_ == {"stackclassifier__epochs": 40} and search.best_score_ > 0.9
    assert search.predict(iris.data[:1]) == ["setosa"]


@pytest.mark.needs_build
def test_a_fitted_stack_exports_and_cpp_loads_its_file(tmp_path):
    X, y = datasets.load_linnerud(return_X_y=True)
    model = StackRegressor(**BRIEF).fit(X, y)
    model.export_torchscript(tmp_path / "model.pt")
    exported = torch.jit.load(tmp_path / "model.pt")(torch.from_numpy(X))
    np.testing.assert_allclose(exported.detach(), model.predict(X))
    model.save(tmp_path / "stack.pt")
    files = [tmp_path / "stack.pt", tmp_path / "from-cpp.pt"]
    subprocess.run([TOOLS, "export_stack", *files], check=True)
    assert torch.jit.load(tmp_path / "from-cpp.pt")(torch.from_numpy(X)).equal(exported)


def test_a_regressor_refuses_a_radius():
    with pytest.raises(ValueError, match="radius is for classifiers"):
        StackRegressor(radius=1).fit(np.eye(4), np.arange(4))


def test_no_point_within_a_certified_radius_has_another_class():
    X, y = datasets.make_moons(200, noise=0.05, random_state=SEED)
    model = StackClassifier(16, radius=0.2, epochs=100, random_state=SEED).fit(X, y)
    radii = model.certified_radius(X)
    assert np.median(radii) > 0.1 and model.score(X, y) > 0.95
    for angle in np.linspace(0, 6.3, 50):
        moved = X + radii[:, None] * [np.cos(angle), np.sin(angle)]
        np.testing.assert_array_equal(model.predict(moved), model.predict(X))


def test_fitting_shows_progress_only_if_verbose_and_leaves_torchs_generator_alone(capsys):
    X, y = datasets.load_iris(return_X_y=True)
    state = torch.get_rng_state()
    StackClassifier(**BRIEF).fit(X, y)
    assert capsys.readouterr().err == "" and torch.get_rng_state().equal(state)
    StackClassifier(verbose=1, **BRIEF).fit(X, y)
    assert "fine-tuning: 100%" in capsys.readouterr().err


def test_another_thread_runs_during_training_and_ctrl_c_stops_it(digits):
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        RBM(n_iter=10**9).fit(digits)


@pytest.mark.parametrize(
    ("estimator", "mistake"),
    [
        (StackClassifier(**BRIEF), {"optimizer": "sgd"}),
        (RBM(4, n_iter=2), {"visible_units": "categorical"}),
        (LieAutoencoder(epochs=2), {"optimizer": "lbfgs", "learning_rate": 1}),
    ],
)
def test_a_fit_that_fails_leaves_the_earlier_one_whole(estimator, mistake):
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    with torch.inference_mode():
        estimator.fit(X, y)
    outputs = getattr(estimator, "predict_proba", None) or estimator.transform
    before = outputs(X)
    with pytest.raises(ValueError):
        estimator.set_params(**mistake).fit(X.iloc[:, :5], y)
    np.testing.assert_array_equal(outputs(X), before)


def test_targets_with_a_large_offset_keep_their_digits():
    X = np.random.default_rng(SEED).integers(100, size=(200, 3), dtype=np.uint8)
    y = X[:, 0] + 1.7e9
    assert StackRegressor(epochs=60, random_state=SEED).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_an_rbm_takes_values_past_its_range_as_the_ends(container):
    X = np.random.default_rng(SEED).random((30, 5))
    rbm = RBM(3, n_iter=2).fit(X)
    np.testing.assert_array_equal(
        rbm.score_samples(container(2 * X - 0.5)), rbm.score_samples((2 * X - 0.5).clip(0, 1))
    )
    with pytest.raises(ValueError, match="too few"):
        RBM(3).partial_fit(container(100 * X[:1]))
