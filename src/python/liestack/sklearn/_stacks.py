from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from numbers import Integral, Real
from os import PathLike, fsencode
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, check_X_y
from torch import Tensor

from liestack import _core
from liestack.sklearn._data import (
    Array,
    as_tensor,
    checked,
    checked_weights,
    examples,
    float_like,
    labelled_part,
    trains_in_float32,
)
from liestack.sklearn._models import Layer, Stack, all_or_nothing, draw_seed, progress_bars

_PARAMETERS = """

    The features may be in any units. What is None follows the data.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=None
    layer : {"lie", "rbm", "sparse"}, default="lie"
        What is pretrained: Lie autoencoders, whose weights stay orthonormal, restricted Boltzmann
        machines, or ordinary autoencoders.
    activation : {"sigmoid", "tanh", "relu", "maxmin", "identity"}, default=None
        Of Lie layers: by default "sigmoid", or "relu" for targets with a long tail. The other
        layers are sigmoid.
    pretrain_epochs : int, default=None
        Per layer.
    epochs, batch_size, learning_rate : default=None
        Of fine-tuning.
    optimizer : {"adam", "sgd", "lbfgs"}, default="adam"
        Of fine-tuning. SGD needs a `learning_rate`. L-BFGS gets no noise, dropout or pilot runs, so
        on few rows it needs a `weight_decay`.
    weight_decay : float, default=0
    dropout, input_dropout : float, default=None
        The shares of the hidden units and of the features that are dropped in each step.
    input_noise : float, default=None
        Normal noise on each feature in training, as a share of its spread.
    automatic : bool, default=True
        With False, what is None takes a fixed value, and all other help in `plan_` is off.
    unlabelled : label or float, default=None
        Rows with this target are pretrained on, and not fine-tuned on. It is usually -1 for a
        classifier, and `np.nan` for a regressor.
    class_weight : dict, "balanced" or None, default=None
        For a classifier: a factor on the weight of each class's rows in fine-tuning.
    warm_start : bool, default=False
        Whether `fit` fine-tunes the fitted stack further, instead of starting anew. Its layers
        then stay as they were built.
    radius : float, default=0
        For a classifier: if it is not 0, the Lie layers are built and trained so that each row's
        `certified_radius` is about this large. Their activation is then "maxmin" by default.
        The features are not scaled, since the radius is in their own units: if those differ, bring
        them to one unit first. `predict_proba` then ranks the classes, but is not calibrated.
    validation_fraction : float, default=0
        The share of rows held out. The model then ends with the weights of its best epoch on them.
    retraction : {"geodesic", "polar"}, default="geodesic"
        How a step keeps a weight orthonormal. "polar" is faster, and as exact.
    verbose : int, default=0
        Whether to show progress bars.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    hidden_layer_sizes_ : tuple of int
    plan_ : dict
        What was chosen for each stage of the last `fit`, such as `plan_["fine-tuning"]["epochs"]`.
    loss_curve_ : list of float
        The mean loss of each epoch of fine-tuning.
    validation_scores_ : list of float
        The accuracy or squared error of the held-out rows after each epoch.
    """


def _default_widths(rows: int, features: int) -> tuple[int, int]:
    # Many rows can fill more units. A wide table with few rows cannot, and each would cost much.
    width = max(2 * features, 128 if rows >= 3000 else 0)
    width = max(64, min(256, width, 32 * (rows // features)))
    return width, width // 2


def _has_long_tail(targets: Array, weights: Array | None) -> bool:
    values = targets.astype(np.float64).reshape(len(targets), -1)
    values = values / np.abs(values).max(axis=0).clip(min=1e-300)
    values -= np.average(values, 0, weights)
    variance, third = (np.average(values**power, 0, weights) for power in (2, 3))
    return bool((np.abs(third) > 2 * variance**1.5).any())


class _Rows(NamedTuple):
    X: Any
    y: Any
    weights: Array | None


class _StackEstimator(BaseEstimator):
    _stack: Stack
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "hidden_layer_sizes": ["array-like", Interval(Integral, 1, None, closed="left"), None],
        "layer": [StrOptions({"lie", "rbm", "sparse"})],
        "activation": [StrOptions({"identity", "sigmoid", "tanh", "relu", "maxmin"}), None],
        "pretrain_epochs": [Interval(Integral, 0, None, closed="left"), None],
        "epochs": [Interval(Integral, 0, None, closed="left"), None],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
        "learning_rate": [Interval(Real, 0, None, closed="neither"), None],
        "optimizer": [StrOptions({"adam", "sgd", "lbfgs"})],
        "weight_decay": [Interval(Real, 0, None, closed="left")],
        "dropout": [Interval(Real, 0, 1, closed="left"), None],
        "input_noise": [Interval(Real, 0, None, closed="left"), None],
        "automatic": ["boolean"],
        "unlabelled": "no_validation",
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "warm_start": ["boolean"],
        "input_dropout": [Interval(Real, 0, 1, closed="left"), None],
        "radius": [Interval(Real, 0, None, closed="left")],
        "validation_fraction": [Interval(Real, 0, 1, closed="left")],
        "retraction": [StrOptions({"geodesic", "polar"})],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int | None = None,
        *,
        layer: str = "lie",
        activation: str | None = None,
        pretrain_epochs: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: str = "adam",
        weight_decay: float = 0.0,
        dropout: float | None = None,
        input_dropout: float | None = None,
        input_noise: float | None = None,
        radius: float = 0.0,
        validation_fraction: float = 0.0,
        automatic: bool = True,
        unlabelled: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        retraction: str = "geodesic",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.layer = layer
        self.activation = activation
        self.pretrain_epochs = pretrain_epochs
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.input_noise = input_noise
        self.radius = radius
        self.validation_fraction = validation_fraction
        self.automatic = automatic
        self.unlabelled = unlabelled
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.retraction = retraction
        self.verbose = verbose
        self.random_state = random_state

    def _add_head(self, layers: list[_core.Layer], outputs: int, seed: int) -> _core.Stack:
        raise NotImplementedError

    def _may_choose_relu(self) -> bool:
        return is_regressor(self) and self.automatic and self.layer == "lie" and not self.activation

    def _goes_on(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _split(self, X: Any, y: Any, sample_weight: Any, **options: Any) -> tuple[_Rows, _Rows]:
        """All rows, and the labelled ones, both checked."""
        self._validate_params()
        if self.layer != "lie" and self.activation not in (None, "sigmoid"):
            raise ValueError(f"{self.layer} layers are sigmoid, got activation {self.activation!r}")
        if self.radius and self.layer != "lie":
            raise ValueError(f'radius needs layer="lie", got {self.layer!r}')
        if self.optimizer == "sgd" and self.learning_rate is None:
            raise ValueError('optimizer="sgd" needs a learning_rate')
        if self.unlabelled is None or y is None:
            X, y = checked(self, X, y, reset=not self._goes_on(), **options)
            rows = _Rows(X, y, checked_weights(sample_weight, X))
            return rows, rows
        X = checked(self, X, reset=not self._goes_on())
        rows = _Rows(X, None, checked_weights(sample_weight, X))
        check_consistent_length(X, y)
        kept, y = labelled_part(y, self.unlabelled)
        weights = None if rows.weights is None else rows.weights[kept]
        X, y = check_X_y(X[kept], y, accept_sparse="csr", **options)
        return rows, _Rows(X, y, weights)

    def _pretrained(
        self, rows: _Rows, labelled: _Rows, like: Tensor, options: dict[str, Any]
    ) -> list[_core.Layer]:
        features = rows.X.shape[1]
        inputs, _, weights = examples(rows.X, None, rows.weights)
        count = _core.count_distinct(inputs, weights)
        asked = self.hidden_layer_sizes
        widths = (
            _default_widths(count, features) if asked is None else np.atleast_1d(asked).tolist()
        )
        if not all(isinstance(width, Integral) for width in widths):
            raise ValueError(f"hidden_layer_sizes must be whole numbers, got {asked!r}")
        form: dict[str, Any] = {"activation": self.activation}
        if self.radius:
            form = {"activation": self.activation or "maxmin", "gain": False, "scaled": False}
        elif self._may_choose_relu() and _has_long_tail(labelled.y, labelled.weights):
            # A sigmoid cannot follow such a tail, but only it can learn outliers in the features.
            probe = Layer("lie", features, 1, like, 0, form).core
            _, plans = _core.pretrain([probe], inputs, {"epochs": 0, "row_weights": weights})
            form["activation"] = None if plans["layer 1"]["mended_columns"] else "relu"
        layers = [
            Layer(self.layer, below, width, like, options["seed"] + i, form).core
            for i, (below, width) in enumerate(pairwise([features, *widths]))
        ]
        epochs = self.pretrain_epochs
        if epochs is None and self.automatic and self.layer == "lie" and count <= features:
            epochs = 0  # The subspace of so few rows would miss most of any new row.
        options = {**options, "epochs": epochs, "row_weights": weights}
        _, self.plan_ = _core.pretrain(layers, inputs, options)
        self.hidden_layer_sizes_ = tuple(widths)
        return layers

    def _fit(self, rows: _Rows, labelled: _Rows, outputs: int) -> None:
        seed = draw_seed(self.random_state)
        inputs, targets, weights = examples(*labelled)
        like = float_like(rows.X, labelled.y)
        # Float32 is up to four times as fast, and its rounding is lost in the noise of the steps.
        is_rough = self.automatic and self.optimizer != "lbfgs" and not self.radius
        narrow = like.float() if is_rough and trains_in_float32(rows.X, labelled.y) else like
        with progress_bars(self.verbose) as show:
            shared = {
                "seed": seed,
                "automatic": self.automatic,
                "retraction": self.retraction,
                "on_progress": show,
            }
            if self._goes_on():
                stack, self.plan_ = deepcopy(self._stack), {}
                stack.core.to(narrow)
            else:
                layers = self._pretrained(rows, labelled, narrow, shared)
                stack = Stack(self._add_head(layers, outputs, seed + len(layers)))
                self.loss_curve_: list[float] = []
            history, plan = stack.core.fine_tune(
                inputs,
                targets,
                {
                    **shared,
                    "row_weights": weights,
                    "epochs": self.epochs,
                    "batch_size": self.batch_size,
                    "lr": self.learning_rate,
                    "optimizer": self.optimizer,
                    "weight_decay": self.weight_decay,
                    "dropout": self.dropout,
                    "input_dropout": self.input_dropout,
                    "input_noise": self.input_noise,
                    "radius": self.radius,
                    "validation_split": self.validation_fraction,
                },
            )
        stack.core.to(like)
        self._stack, self.plan_ = stack, self.plan_ | plan
        self.loss_curve_ = self.loss_curve_ + [loss for loss, _ in history]
        self.validation_scores_ = [score for _, score in history if score is not None]

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickled by 0.2.0, where a dropout of 0 left the choice to us.
        if "automatic" not in state:
            state = type(self)().get_params() | state
            state |= {name: state[name] or None for name in ["dropout", "input_dropout"]}
        super().__setstate__(state)

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        if self.unlabelled is None:
            return X, y, sample_weight
        check_consistent_length(X, y, sample_weight)
        kept, y = labelled_part(y, self.unlabelled)
        weights = None if sample_weight is None else np.asarray(sample_weight)[kept]
        return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, kept), y, weights

    def _outputs(self, X: Any) -> Tensor:
        rows = as_tensor(checked(self, X))
        return self._stack.core.predict(rows)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the stack in liestack's format, for `liestack::load_stack` in C++."""
        check_is_fitted(self)
        self._stack.core.save(fsencode(path))

    def export_torchscript(self, path: str | PathLike[str]) -> None:
        """Writes a TorchScript file that takes raw rows, in the float type that was fitted."""
        check_is_fitted(self)
        self._stack.core.export(fsencode(path))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_stack")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class StackClassifier(ClassifierMixin, _StackEstimator):
    __doc__ = (
        "A pretrained stack under a softmax. Its outputs are in the order of `classes_`."
        + _PARAMETERS
    )
    classes_: Array

    def _add_head(self, layers: list[_core.Layer], outputs: int, seed: int) -> _core.Stack:
        return _core.make_classifier(layers, outputs, True if self.radius else None, seed)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "StackClassifier":
        """Pretrains on `X`, and fine-tunes on the labels `y`."""
        rows, (X, y, weights) = self._split(X, y, sample_weight)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y must have at least 2 classes, but it has one class: {classes[0]}")
        if self._goes_on() and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"warm_start needs the classes of the last fit, {self.classes_}, got {classes}"
            )
        if self.class_weight is not None:
            weights = np.ones(len(y)) if weights is None else weights
            if self.class_weight == "balanced":  # By the classes' weights, and not their rows.
                totals = np.bincount(labels, weights)
                weights = weights / np.where(totals > 0, totals, 1)[labels]
            else:
                weights = weights * compute_sample_weight(self.class_weight, y)
        self._fit(rows, _Rows(X, labels, weights), len(classes))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        return self._outputs(X).softmax(1).numpy()

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        best = self._outputs(X).argmax(1).numpy()
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        return float(super().score(*self._labelled(X, y, sample_weight)))

    def certified_radius(self, X: Any) -> Array:
        """For each row, a Euclidean distance within which no change of it changes its class."""
        rows = as_tensor(checked(self, X))
        return self._stack.core.certified_radius(rows).numpy()


class StackRegressor(RegressorMixin, _StackEstimator):
    __doc__ = "A pretrained stack under a linear head, for one or several targets." + _PARAMETERS

    def _add_head(self, layers: list[_core.Layer], outputs: int, seed: int) -> _core.Stack:
        return _core.make_regressor(layers, outputs)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "StackRegressor":
        """Pretrains on `X`, and fine-tunes on the targets `y`, which may be in any units."""
        rows, labelled = self._split(X, y, sample_weight, multi_output=True, y_numeric=True)
        for name in ["radius", "class_weight"]:
            if value := getattr(self, name):
                raise ValueError(f"{name} is for classifiers: leave it unset, got {value}")
        y = labelled.y
        self._fit(rows, labelled, 1 if y.ndim == 1 else y.shape[1])
        self._is_flat = y.ndim == 1
        return self

    def predict(self, X: Any) -> Array:
        """The targets, shaped as they were in `fit`."""
        targets = self._outputs(X).numpy()
        return targets[:, 0] if self._is_flat else targets

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the rows that have a target."""
        return float(super().score(*self._labelled(X, y, sample_weight)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
