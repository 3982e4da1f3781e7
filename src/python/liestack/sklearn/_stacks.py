from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from liestack import _core
from liestack.sklearn._data import Array, as_tensor, checked, examples, float_like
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
        Of Lie layers. The others are sigmoid.
    pretrain_epochs : int, default=None
        Per layer.
    epochs, batch_size, learning_rate : default=None
        Of fine-tuning.
    optimizer : {"adam", "sgd", "lbfgs"}, default="adam"
        Of fine-tuning. SGD needs a `learning_rate`.
    weight_decay, dropout, input_dropout : float, default=0
    radius : float, default=0
        For a classifier: if it is not 0, the Lie layers are built and trained so that each row's
        `certified_radius` is about this large. Their activation is then "maxmin" by default.
        The features are not scaled, since the radius is in their own units: if those differ, bring
        them to one unit first. `predict_proba` then ranks the classes, but is not calibrated.
    validation_fraction : float, default=0
        The share of rows held out. The model then ends with the weights of its best epoch on them.
    verbose : int, default=0
        Whether to show progress bars.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    hidden_layer_sizes_ : tuple of int
    loss_curve_ : list of float
        The mean loss of each epoch of fine-tuning.
    validation_scores_ : list of float
        The accuracy or squared error of the held-out rows after each epoch.
    """


def _default_widths(features: int) -> tuple[int, int]:
    width = min(256, max(64, 2 * features))
    return width, width // 2


class _StackEstimator(BaseEstimator):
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
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "input_dropout": [Interval(Real, 0, 1, closed="left")],
        "radius": [Interval(Real, 0, None, closed="left")],
        "validation_fraction": [Interval(Real, 0, 1, closed="left")],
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
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        radius: float = 0.0,
        validation_fraction: float = 0.0,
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
        self.radius = radius
        self.validation_fraction = validation_fraction
        self.verbose = verbose
        self.random_state = random_state

    def _add_head(self, layers: list[_core.Layer], outputs: int, seed: int) -> _core.Stack:
        raise NotImplementedError

    def _fit(self, X: Any, y: Array, sample_weight: Any, outputs: int) -> None:
        if self.layer != "lie" and self.activation not in (None, "sigmoid"):
            raise ValueError(f"{self.layer} layers are sigmoid, got activation {self.activation!r}")
        if self.radius and self.layer != "lie":
            raise ValueError(f'radius needs layer="lie", got {self.layer!r}')
        if self.optimizer == "sgd" and self.learning_rate is None:
            raise ValueError('optimizer="sgd" needs a learning_rate')
        # Copies of a row could fall on both sides of a split.
        inputs, targets, weights = examples(X, y, sample_weight, not self.validation_fraction)
        asked = self.hidden_layer_sizes
        widths = _default_widths(X.shape[1]) if asked is None else np.atleast_1d(asked).tolist()
        if not all(isinstance(width, Integral) for width in widths):
            raise ValueError(f"hidden_layer_sizes must be whole numbers, got {asked!r}")
        seed = draw_seed(self.random_state)
        options: dict[str, Any] = {"activation": self.activation}
        if self.radius:
            options = {"activation": self.activation or "maxmin", "gain": False, "scaled": False}
        like = float_like(X, y)
        layers = [
            Layer(self.layer, below, width, like, seed + i, options).core
            for i, (below, width) in enumerate(pairwise([X.shape[1], *widths]))
        ]
        with progress_bars(self.verbose) as show:
            shared = {"seed": seed, "row_weights": weights, "on_progress": show}
            _core.pretrain(layers, inputs, {**shared, "epochs": self.pretrain_epochs})
            stack = self._add_head(layers, outputs, seed + len(layers))
            history = stack.fine_tune(
                inputs,
                targets,
                {
                    **shared,
                    "epochs": self.epochs,
                    "batch_size": self.batch_size,
                    "lr": self.learning_rate,
                    "optimizer": self.optimizer,
                    "weight_decay": self.weight_decay,
                    "dropout": self.dropout,
                    "input_dropout": self.input_dropout,
                    "radius": self.radius,
                    "validation_split": self.validation_fraction,
                },
            )
        self._stack = Stack(stack)
        self.hidden_layer_sizes_ = tuple(widths)
        self.loss_curve_ = [loss for loss, _ in history]
        self.validation_scores_ = [score for _, score in history if score is not None]

    def _outputs(self, X: Any) -> Tensor:
        rows = as_tensor(checked(self, X))
        return self._stack.core.predict(rows)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the stack in liestack's format, for `liestack::load_stack` in C++."""
        check_is_fitted(self)
        self._stack.core.save(path)

    def export_torchscript(self, path: str | PathLike[str]) -> None:
        """Writes a TorchScript file that takes raw rows, in the float type that was fitted."""
        check_is_fitted(self)
        self._stack.core.export(path)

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

    def _add_head(self, layers: list[_core.Layer], outputs: int, seed: int) -> _core.Stack:
        return _core.make_classifier(layers, outputs, True if self.radius else None, seed)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "StackClassifier":
        """Pretrains on `X`, and fine-tunes on the labels `y`."""
        self._validate_params()
        X, y = checked(self, X, y, reset=True)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y must have at least 2 classes, but it has one class: {classes[0]}")
        self._fit(X, labels, sample_weight, len(classes))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        return self._outputs(X).softmax(1).numpy()

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        best = self._outputs(X).argmax(1).numpy()
        return np.asarray(self.classes_[best])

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
        self._validate_params()
        if self.radius:
            raise ValueError(f"radius is for classifiers: leave it at 0, got {self.radius}")
        X, y = checked(self, X, y, reset=True, multi_output=True, y_numeric=True)
        self._fit(X, y, sample_weight, 1 if y.ndim == 1 else y.shape[1])
        self._is_flat = y.ndim == 1
        return self

    def predict(self, X: Any) -> Array:
        """The targets, shaped as they were in `fit`."""
        targets = self._outputs(X).numpy()
        return targets[:, 0] if self._is_flat else targets

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
