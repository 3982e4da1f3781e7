from typing import Any

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from liestack import _core
from liestack.sklearn._data import Array, as_tensor, checked
from liestack.sklearn._models import Layer


class LayerTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator of one layer."""

    _layer: Layer

    def transform(self, X: Any) -> Array:
        """The hidden units' values for each row; for an RBM, their means."""
        rows = as_tensor(checked(self, X))
        return _core.make_encoder([self._layer.core]).predict(rows).numpy()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_layer")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
