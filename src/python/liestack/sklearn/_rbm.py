from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from liestack import _core
from liestack.sklearn._data import (
    Array,
    as_tensor,
    checked,
    examples,
    float_like,
    map_dense,
    mean_row,
)
from liestack.sklearn._models import Layer, all_or_nothing, draw_seed, progress_bars
from liestack.sklearn._transformer import LayerTransformer

_UNITS = {"bernoulli", "gaussian", "tanh", "relu"}
_FEWEST_ROWS_FOR_A_SCALING = 10


def _view_of(name: str) -> property:
    def read(rbm: "RBM") -> Any:
        check_is_fitted(rbm)
        try:
            return rbm._layer[name]
        except KeyError:
            raise AttributeError(f"an RBM with these settings has no {name}") from None

    def write(rbm: "RBM", values: Any) -> None:
        read(rbm)[...] = values

    return property(read, write)


class RBM(LayerTransformer):
    """A restricted Boltzmann machine, with the arguments and defaults of `BernoulliRBM`.

    Parameters
    ----------
    n_components : int, default=256
        The hidden units.
    learning_rate : float, "auto" or None, default="auto"
        A constant rate of plain descent. "auto" is 0.1 for Bernoulli units on both sides, as in
        `BernoulliRBM`, and otherwise None: a falling rate that follows the data, with momentum.
    batch_size : int or None, default=10
    n_iter : int or None, default=10
        The epochs. With None, these two follow the data.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
    rule : {"pcd", "cd", "reba"}, default="pcd"
    k : int, default=1
        Gibbs steps per update.
    visible_units : {"bernoulli", "gaussian", "tanh", "relu", "categorical"}, default="bernoulli"
        Bernoulli units take data within [0, 1] as it is. Other data is scaled by its columns.
        Tanh and ReLU units, on either side, need the rule "cd" or "reba".
    hidden_units : {"bernoulli", "gaussian", "tanh", "relu"}, default="bernoulli"
    categories : int, default=None
        The states of a categorical unit. By default, one more than the largest in the data.
    centred : bool, default=False
        Whether to take the gradient about the mean activities, which conditions it better.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        With categorical units, there is a column for each state of each feature.
    intercept_hidden_, intercept_visible_ : ndarray
    h_samples_ : ndarray of shape (batch_size, n_components)
        The hidden states of the persistent chains.
    scaling_ : ndarray of shape (2, n_features)
        The other attributes are for `(X - scaling_[0]) / scaling_[1]`. Categorical units have none.
    plan_ : dict
        What was chosen for the last training.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"}), None],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
        "n_iter": [Interval(Integral, 0, None, closed="left"), None],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "rule": [StrOptions({"pcd", "cd", "reba"})],
        "k": [Interval(Integral, 1, None, closed="left")],
        "visible_units": [StrOptions(_UNITS | {"categorical"})],
        "hidden_units": [StrOptions(_UNITS)],
        "categories": [Interval(Integral, 2, None, closed="left"), None],
        "centred": ["boolean"],
    }

    # Of the data of `fit`. Annealing starts from it, or else from the visible units' biases.
    _mean_row: Array | None = None

    components_ = _view_of("weight")
    intercept_hidden_ = _view_of("hidden_bias")
    intercept_visible_ = _view_of("visible_bias")
    h_samples_ = _view_of("chains")
    scaling_ = _view_of("input_scaling")

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float | str | None = "auto",
        batch_size: int | None = 10,
        n_iter: int | None = 10,
        verbose: int = 0,
        random_state: Any = None,
        rule: str = "pcd",
        k: int = 1,
        visible_units: str = "bernoulli",
        hidden_units: str = "bernoulli",
        categories: int | None = None,
        centred: bool = False,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state
        self.rule = rule
        self.k = k
        self.visible_units = visible_units
        self.hidden_units = hidden_units
        self.categories = categories
        self.centred = centred

    def _start(self, X: Any) -> None:
        self.random_state_ = check_random_state(self.random_state)
        self._seed = draw_seed(self.random_state_)
        self._n_features_out = self.n_components
        self._mean_row = None
        is_categorical = self.visible_units == "categorical"
        options = {
            "rule": self.rule,
            "k": self.k,
            "visible_units": self.visible_units,
            "hidden_units": self.hidden_units,
            "categories": self.categories or (max(2, int(X.max()) + 1) if is_categorical else 0),
            "centred": self.centred,
            "chains": self.batch_size,
            "scaled": not (self.visible_units == "bernoulli" and X.min() >= 0 and X.max() <= 1),
        }
        self._needs_all_digits = bool(options["scaled"]) and not is_categorical
        self._layer = Layer(
            "rbm", X.shape[1], self.n_components, float_like(X), self._seed, options
        )

    def _clamped(self, X: Any) -> Any:
        """Held-out data from a scaler may pass the ends of [0, 1], which the core would refuse."""
        if self._needs_all_digits or self.visible_units != "bernoulli":
            return X
        if X.min() >= 0 and X.max() <= 1:
            return X
        return X.maximum(0).minimum(1) if sparse.issparse(X) else X.clip(0, 1)

    def _train(self, X: Any, sample_weight: Any, schedule: dict[str, Any], verbose: int) -> None:
        inputs, _, weights = examples(X, None, sample_weight)
        rate = self.learning_rate
        if rate == "auto":
            rate = 0.1 if self.visible_units == self.hidden_units == "bernoulli" else None
        if rate is not None:
            schedule |= {"lr": rate, "momentum": 0, "weight_decay": 0, "final_lr_share": 1}
        seed = draw_seed(self.random_state_)
        with progress_bars(verbose) as show:
            options = {**schedule, "seed": seed, "row_weights": weights, "on_progress": show}
            _, self.plan_ = _core.pretrain([self._layer.core], inputs, options)

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "RBM":
        """Trains a new machine on `X`. `y` is ignored."""
        self._validate_params()
        X = checked(self, X, reset=True)
        self._start(X)
        like = self._layer.like
        if not self._needs_all_digits:  # The noise of sampling is far above that of float32.
            self._layer.core.to(like.float())
        try:
            schedule = {"epochs": self.n_iter, "batch_size": self.batch_size}
            self._train(X, sample_weight, schedule, self.verbose)
        finally:
            self._layer.core.to(like)
        if self.visible_units != "categorical":
            self._mean_row = mean_row(X, sample_weight)
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "RBM":
        """Takes one step, with all of `X` as its batch. The first call decides any scaling."""
        is_first = not self.__sklearn_is_fitted__()
        if is_first:
            self._validate_params()
        X = checked(self, X, reset=is_first)
        if is_first:
            self._start(X)
            if not self._needs_all_digits:
                # A bias of zeros would be set from this batch's means, which may be of a few rows.
                self.intercept_visible_ = np.finfo(np.float32).tiny
            elif X.shape[0] < _FEWEST_ROWS_FOR_A_SCALING:
                raise ValueError(
                    f"the first call takes each column's range from its rows, and {X.shape[0]} are "
                    f"too few: pass at least {_FEWEST_ROWS_FOR_A_SCALING}, or data within [0, 1]"
                )
        schedule = {"epochs": 1, "batch_size": 2**62, "automatic": False}
        self._train(self._clamped(X), sample_weight, schedule, verbose=0)
        return self

    def gibbs(self, v: Any, steps: int = 1) -> Array:
        """The visible states after `steps` steps of Gibbs sampling from each row of `v`."""
        check_is_fitted(self)
        is_one_row = np.ndim(v) == 1
        rows = self._clamped(checked(self, np.atleast_2d(v) if is_one_row else v))

        def sample(piece: torch.Tensor) -> torch.Tensor:
            return self._layer.core.gibbs(piece, steps, draw_seed(self.random_state_))

        states = map_dense(sample, rows, self._layer.like)
        if not self._needs_all_digits:
            states = states.astype(int if self.visible_units == "categorical" else bool)
        return states[0] if is_one_row else states

    def score_samples(self, X: Any) -> Array:
        """An estimate of each row's pseudo-likelihood, which no other row affects."""
        rows = self._clamped(checked(self, X))
        core = self._layer.core
        return map_dense(
            lambda x: core.pseudo_log_likelihood(x, self._seed), rows, self._layer.like
        )

    def log_likelihood(
        self, X: Any, *, exact: bool = False, steps: int = 10_000, chains: int = 100
    ) -> Array:
        """log p of each row, in nats.

        The normaliser comes from annealed importance sampling, which flatters the model if `steps`
        is too low. With `exact` it is enumerated, for which a side must have at most 25 units.
        """
        rows = self._clamped(checked(self, X))
        core, like = self._layer.core, self._layer.like
        energies = map_dense(core.free_energy, rows, like)
        if exact:
            return -energies - core.exact_log_partition()
        start = None if self._mean_row is None else as_tensor(self._mean_row)
        return -energies - core.estimate_log_partition(steps, chains, start, self._seed)
