from numbers import Integral, Real
from typing import Any, ClassVar

from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_array, check_is_fitted

from liestack import _core
from liestack.sklearn._data import Array, checked, examples, float_like, map_dense
from liestack.sklearn._models import Layer, all_or_nothing, draw_seed, progress_bars
from liestack.sklearn._transformer import LayerTransformer


class LieAutoencoder(LayerTransformer):
    """A robust PCA: the orthonormal rows that minimise the mean length of the residuals.

    Parameters
    ----------
    n_components : int, default=None
        The code's width. By default half the features, and at most 64.
    activation : {"identity", "sigmoid", "tanh", "relu"}, default="identity"
        Applied to the code, in which each component has about unit spread.
    scaled : bool, default=True
        Whether to scale each feature by its range first. Inputs and reconstructions stay raw.
    epochs, batch_size, learning_rate : default=None
        By default they follow the data.
    optimizer : {"sgd", "lbfgs"}, default=None
        L-BFGS takes all rows in each step, and goes on to the minimum. The default is SGD.
    retraction : {"geodesic", "polar"}, default="geodesic"
        How a step keeps a weight orthonormal. "polar" is faster, and as exact.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, ordered by falling variance. The largest entry of each is positive. With
        more components than features, the columns are orthonormal, and the rows are no principal
        axes.
    explained_variance_ : ndarray of shape (n_components,)
        The variance of the scaled features along each component.
    scaling_ : ndarray of shape (2, n_features)
        The components are for `(X - scaling_[0]) / scaling_[1]`.
    loss_curve_ : list of float
        The mean loss of each epoch.
    plan_ : dict
        What was chosen for the training.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "activation": [StrOptions({"identity", "sigmoid", "tanh", "relu"})],
        "scaled": ["boolean"],
        "epochs": [Interval(Integral, 0, None, closed="left"), None],
        "batch_size": [Interval(Integral, 1, None, closed="left"), None],
        "learning_rate": [Interval(Real, 0, None, closed="neither"), None],
        "optimizer": [StrOptions({"sgd", "lbfgs"}), None],
        "retraction": [StrOptions({"geodesic", "polar"})],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        activation: str = "identity",
        scaled: bool = True,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        optimizer: str | None = None,
        retraction: str = "geodesic",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.activation = activation
        self.scaled = scaled
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.retraction = retraction
        self.verbose = verbose
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"retraction": "geodesic"} | state)  # Pickles of 0.2.0 lack it.

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "LieAutoencoder":
        """Learns the components. `y` is ignored."""
        self._validate_params()
        X = checked(self, X, reset=True)
        inputs, _, weights = examples(X, None, sample_weight, most_sorted=50_000)
        width = self.n_components or min(64, max(1, X.shape[1] // 2))
        seed = draw_seed(self.random_state)
        options = {"activation": self.activation, "scaled": self.scaled}
        layer = Layer("lie", X.shape[1], width, float_like(X), seed, options)
        with progress_bars(self.verbose) as show:
            history, self.plan_ = _core.pretrain(
                [layer.core],
                inputs,
                {
                    "epochs": self.epochs,
                    "batch_size": self.batch_size,
                    "lr": self.learning_rate,
                    "retraction": self.retraction,
                    "optimizer": self.optimizer,
                    "seed": seed,
                    "row_weights": weights,
                    "on_progress": show,
                },
            )
        # With Bessel's correction, as in PCA.
        rows = len(inputs) if weights is None else int(weights.count_nonzero())
        variances = layer.core.order_components(inputs, weights) * rows / max(1, rows - 1)
        self.explained_variance_ = variances.to(layer.like).numpy()
        self._layer, self._n_features_out = layer, width
        self.loss_curve_ = [loss for loss, _ in history]
        return self

    @property
    def components_(self) -> Any:
        check_is_fitted(self)
        return self._layer["weight"]

    @property
    def scaling_(self) -> Any:
        check_is_fitted(self)
        return self._layer["input_scaling"]

    def inverse_transform(self, X: Any) -> Array:
        """The reconstruction from each code, in the features' own units."""
        check_is_fitted(self)
        return map_dense(self._layer.core.decode, check_array(X), self._layer.like)
