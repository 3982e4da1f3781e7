from hashlib import blake2b
from numbers import Integral, Real
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from liestack import _core
from liestack.sklearn._data import Array, checked, examples, float_like, map_dense
from liestack.sklearn._models import Layer, all_or_nothing, draw_seed, progress_bars
from liestack.sklearn._transformer import LayerTransformer

_UNITS = {"bernoulli", "gaussian", "tanh", "relu"}
_FEWEST_ROWS_FOR_A_SCALING = 10
_MOST_ENUMERATED_BITS = 20

# The defaults of `BernoulliRBM`.
_PLAIN_RATE, _PLAIN_BATCH, _PLAIN_EPOCHS = 0.1, 10, 10

# For each layer, the last log Z with all that it depends on.
_KEPT: WeakKeyDictionary[Layer, tuple[Any, tuple[float, float]]] = WeakKeyDictionary()


def _view_of(name: str) -> property:
    def read(rbm: "RBM") -> Any:
        check_is_fitted(rbm)
        try:
            return rbm._layer[name]
        except KeyError:
            raise AttributeError(f"an RBM with these settings has no {name}") from None

    def write(rbm: "RBM", values: Any) -> None:
        if rbm.__sklearn_is_fitted__():
            read(rbm)[...] = values
        else:
            rbm._assign_before_fit(name, np.asarray(values))

    return property(read, write)


def _chosen(value: Any, automatic: Any) -> Any:
    return automatic if isinstance(value, str) else value


class RBM(LayerTransformer):
    """A restricted Boltzmann machine, with the arguments of `BernoulliRBM`.

    Parameters
    ----------
    n_components : int, default=256
        The hidden units.
    learning_rate : float, "auto" or None, default="auto"
        A number is a constant rate of plain descent, as in `BernoulliRBM`. Otherwise the rate
        follows the data, and falls. For `partial_fit` of Bernoulli units, "auto" is 0.1.
    batch_size, n_iter : int, "auto" or None, default="auto"
        The rows in a step, and the epochs. With None they follow the data. So does "auto", unless
        `learning_rate` is a number: then it is 10, as in `BernoulliRBM`.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None
    rule : {"pcd", "tempered", "cd", "reba"}, default="pcd"
        "tempered" gives the best likelihoods, and takes several times as long.
    k : int, default=1
        Gibbs steps per update.
    visible_units : {"bernoulli", "gaussian", "tanh", "relu", "categorical"}, default="bernoulli"
        Bernoulli units take data within [0, 1] as it is. Other data is scaled by its columns.
        Tanh and ReLU units, on either side, need the rule "cd" or "reba".
    hidden_units : {"bernoulli", "gaussian", "tanh", "relu"}, default="bernoulli"
    categories : int, default=None
        The states of a categorical unit. By default, one more than the largest in the data.
    centred : bool, default=None
        Whether to take the gradient about the mean activities, which conditions it better. By
        default, persistent chains do so in a `fit` whose rate follows the data.
    temperatures : int, default=None
        For the rule "tempered". By default, the root of the number of features, and at least 10.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        With categorical units, there is a column for each state of each feature.
    intercept_hidden_, intercept_visible_ : ndarray
    h_samples_ : ndarray of shape (n_chains, n_components)
        The hidden states of the persistent chains. PCD has `batch_size` of them, or else 100.
    swap_rates_ : ndarray of shape (temperatures - 1,)
        The recent share of swaps that succeeded. If it is near 0, add temperatures.
    log_variance_ : ndarray of shape (n_features,)
        What Gaussian units have learnt, unless the rule is "reba" or the hidden units are tanh or
        ReLU. The weights are for scaled data over `exp(log_variance_ / 2)`.
    scaling_ : ndarray of shape (2, n_features)
        The other attributes are for `(X - scaling_[0]) / scaling_[1]`. Categorical units have none.
    plan_ : dict
        What was chosen for the last training.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "learning_rate": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"}), None],
        "batch_size": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"}), None],
        "n_iter": [Interval(Integral, 0, None, closed="left"), StrOptions({"auto"}), None],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "rule": [StrOptions({"pcd", "tempered", "cd", "reba"})],
        "k": [Interval(Integral, 1, None, closed="left")],
        "visible_units": [StrOptions(_UNITS | {"categorical"})],
        "hidden_units": [StrOptions(_UNITS)],
        "categories": [Interval(Integral, 2, None, closed="left"), None],
        "centred": ["boolean", None],
        "temperatures": [Interval(Integral, 2, None, closed="left"), None],
    }

    temperatures: int | None = None  # Pickles of 0.2.0 lack it.

    components_ = _view_of("weight")
    intercept_hidden_ = _view_of("hidden_bias")
    intercept_visible_ = _view_of("visible_bias")
    h_samples_ = _view_of("chains")
    swap_rates_ = _view_of("swap_rates")
    log_variance_ = _view_of("log_variance")
    scaling_ = _view_of("input_scaling")

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float | str | None = "auto",
        batch_size: int | str | None = "auto",
        n_iter: int | str | None = "auto",
        verbose: int = 0,
        random_state: Any = None,
        rule: str = "pcd",
        k: int = 1,
        visible_units: str = "bernoulli",
        hidden_units: str = "bernoulli",
        categories: int | None = None,
        centred: bool | None = None,
        temperatures: int | None = None,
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
        self.temperatures = temperatures

    def _rule_options(self, centred: bool) -> dict[str, Any]:
        """Those that may change between two calls of `partial_fit`."""
        is_sampled = self.visible_units == "gaussian" and self.hidden_units == "bernoulli"
        return {
            "rule": self.rule,
            "k": self.k,
            "centred": centred and self.rule == "pcd" if self.centred is None else self.centred,
            "temperatures": self.temperatures,
            "samples_visible": is_sampled and self.rule == "cd",
        }

    def _start(self, X: Any, batch: int | None, follows_data: bool, scaled: bool) -> None:
        self.random_state_ = check_random_state(self.random_state)
        self._seed = draw_seed(self.random_state_)
        self._n_features_out = self.n_components
        is_categorical = self.visible_units == "categorical"
        is_persistent = self.rule in ("pcd", "tempered") and self.hidden_units == "bernoulli"
        options = self._rule_options(centred=follows_data and is_persistent) | {
            # Chains are binary, so beside them grey data would seem to vary less than noise does.
            "binarize": follows_data and is_persistent and self.visible_units == "bernoulli",
            "visible_units": self.visible_units,
            "hidden_units": self.hidden_units,
            "categories": self.categories or (max(2, int(X.max()) + 1) if is_categorical else 0),
            "chains": None if self.rule == "tempered" else batch,
            "scaled": scaled,
        }
        self._needs_all_digits = scaled and not is_categorical
        self._layer = Layer(
            "rbm", X.shape[1], self.n_components, float_like(X), self._seed, options
        )

    def _needs_scaling(self, X: Any) -> bool:
        return not (self.visible_units == "bernoulli" and X.min() >= 0 and X.max() <= 1)

    def _start_by_steps(self, X: Any, scaled: bool) -> None:
        self._start(X, _chosen(self.batch_size, _PLAIN_BATCH), follows_data=False, scaled=scaled)
        if not self._needs_all_digits:
            # A bias of zeros would be set from one batch's means, which may be of a few rows.
            self.intercept_visible_ = np.finfo(np.float32).tiny

    @all_or_nothing
    def _assign_before_fit(self, name: str, values: Array) -> None:
        """The weight makes a model, which takes raw data. Anything else waits for it."""
        self._assigned: dict[str, Array] = getattr(self, "_assigned", {}) | {name: values}
        if name != "weight":
            return
        self._validate_params()
        if values.ndim != 2 or len(values) != self.n_components:
            raise ValueError(f"components_ needs {self.n_components} rows, got {values.shape}")
        if self.visible_units == "categorical" and not self.categories:
            raise ValueError("set categories before assigning components_")
        self.n_features_in_ = values.shape[1] // (self.categories or 1)
        self._start_by_steps(np.zeros((1, self.n_features_in_), values.dtype), scaled=False)
        for each, assigned in self.__dict__.pop("_assigned").items():
            self._layer[each][...] = assigned

    def _clamped(self, X: Any) -> Any:
        """Held-out data from a scaler may pass the ends of [0, 1], which the core would refuse."""
        if self._needs_all_digits or self.visible_units != "bernoulli":
            return X
        if X.min() >= 0 and X.max() <= 1:
            return X
        return X.maximum(0).minimum(1) if sparse.issparse(X) else X.clip(0, 1)

    def _train(
        self, X: Any, sample_weight: Any, rate: Any, schedule: dict[str, Any], verbose: int
    ) -> None:
        inputs, _, weights = examples(X, None, sample_weight)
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
        rate = _chosen(self.learning_rate, None)
        batch = _chosen(self.batch_size, None if rate is None else _PLAIN_BATCH)
        epochs = _chosen(self.n_iter, None if rate is None else _PLAIN_EPOCHS)
        self._start(X, batch, rate is None, self._needs_scaling(X))
        like = self._layer.like
        if not self._needs_all_digits:  # The noise of sampling is far above that of float32.
            self._layer.core.to(like.float())
        try:
            schedule = {"epochs": epochs, "batch_size": batch}
            self._train(X, sample_weight, rate, schedule, self.verbose)
        finally:
            self._layer.core.to(like)
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "RBM":
        """Takes one step, with all of `X` as its batch. The first call decides any scaling."""
        is_first = not self.__sklearn_is_fitted__()
        if is_first:
            self._validate_params()
        X = checked(self, X, reset=is_first)
        if is_first:
            self._start_by_steps(X, self._needs_scaling(X))
            if self._needs_all_digits and X.shape[0] < _FEWEST_ROWS_FOR_A_SCALING:
                raise ValueError(
                    f"the first call takes each column's range from its rows, and {X.shape[0]} are "
                    f"too few: pass at least {_FEWEST_ROWS_FOR_A_SCALING}, or data within [0, 1]"
                )
        built = self._layer.options
        wanted = built | self._rule_options(built["centred"])
        if wanted != built:
            self._validate_params()
            self._layer = self._layer.with_options(wanted)
        is_plain = self.visible_units == self.hidden_units == "bernoulli"
        rate = _chosen(self.learning_rate, _PLAIN_RATE if is_plain else None)
        schedule = {"epochs": 1, "batch_size": 2**62, "automatic": False}
        self._train(self._clamped(X), sample_weight, rate, schedule, verbose=0)
        return self

    def _as_states(self, states: Array) -> Array:
        if self.visible_units == "categorical":
            return states.astype(int)
        is_binary = self.visible_units == "bernoulli" and not self._needs_all_digits
        return states.astype(bool) if is_binary else states

    def gibbs(self, v: Any, steps: int = 1) -> Array:
        """The visible states after `steps` steps of Gibbs sampling from each row of `v`."""
        check_is_fitted(self)
        is_one_row = np.ndim(v) == 1
        rows = self._clamped(checked(self, np.atleast_2d(v) if is_one_row else v))

        def sample(piece: torch.Tensor) -> torch.Tensor:
            return self._layer.core.gibbs(piece, steps, draw_seed(self.random_state_))

        states = self._as_states(map_dense(sample, rows, self._layer.like))
        return states[0] if is_one_row else states

    def sample(self, n_samples: int = 1, *, sweeps: int = 1000) -> Array:
        """Rows from the model's distribution, by parallel tempering after that many `sweeps`."""
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rows = self._layer.core.sample(n_samples, sweeps, draw_seed(self.random_state_))
        return self._as_states(rows.numpy())

    def impute(self, X: Any, *, sweeps: int = 500) -> Array:
        """A copy of `X`, with each NaN filled from the other entries of its row.

        It gets its mean, which for a binary column is a probability, or its likeliest category.
        The error of sampling falls as the root of `sweeps`.
        """
        check_is_fitted(self)
        X = validate_data(
            self, X, reset=False, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan"
        )
        core, like = self._layer.core, self._layer.like
        filled = map_dense(lambda x: core.impute(x, sweeps, self._seed), self._clamped(X), like)
        return np.where(np.isnan(X), filled.astype(X.dtype), X)

    def score_samples(self, X: Any) -> Array:
        """An estimate of each row's pseudo-likelihood, from one of its features.

        It is too noisy to compare single rows, such as mutants. Use `free_energy` for that.
        """
        rows = self._clamped(checked(self, X))
        core = self._layer.core
        return map_dense(
            lambda x: core.pseudo_log_likelihood(x, self._seed), rows, self._layer.like
        )

    def free_energy(self, X: Any) -> Array:
        """-log p of each row, up to a constant. A likelier row has a lower value."""
        rows = self._clamped(checked(self, X))
        return map_dense(self._layer.core.free_energy, rows, self._layer.like)

    def log_partition(
        self, *, exact: bool | None = None, steps: int = 10_000, chains: int = 100
    ) -> tuple[float, float]:
        """That constant, log Z, and its standard error. It is kept until the model changes.

        It comes from annealed importance sampling, which flatters the model if `steps` is too low.
        With `exact` it is enumerated, for which a side must have at most 25 binary units. By
        default it is, up to 20.
        """
        check_is_fitted(self)
        layer = self._layer
        exact = self._fewest_bits() <= _MOST_ENUMERATED_BITS if exact is None else exact
        content = blake2b()
        for name in layer.core.tensors():
            content.update(np.ascontiguousarray(layer[name]).data)
        key = content.digest(), exact, steps, chains
        if layer not in _KEPT or _KEPT[layer][0] != key:
            if exact:
                _KEPT[layer] = key, (layer.core.exact_log_partition(), 0.0)
            else:
                _KEPT[layer] = key, layer.core.estimate_log_partition(steps, chains, self._seed)
        return _KEPT[layer][1]

    def _fewest_bits(self) -> float:
        """Of the states of either side."""
        options = self._layer.options
        bits = {"bernoulli": 1, "categorical": np.log2(max(1, options["categories"]))}
        visible = self.n_features_in_ * bits.get(options["visible_units"], np.inf)
        return float(min(visible, self._n_features_out * bits.get(options["hidden_units"], np.inf)))

    def log_likelihood(
        self, X: Any, *, exact: bool | None = None, steps: int = 10_000, chains: int = 100
    ) -> Array:
        """log p of each row, in nats. The other arguments are those of `log_partition`."""
        rows = checked(self, X)
        core = self._layer.core

        def energies(piece: torch.Tensor) -> torch.Tensor:
            core.check_are_states(piece)
            return core.free_energy(piece)

        free = map_dense(energies, rows, self._layer.like)
        return -free - self.log_partition(exact=exact, steps=steps, chains=chains)[0]
