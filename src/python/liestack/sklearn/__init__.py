"""scikit-learn estimators on liestack's core."""

from liestack.sklearn._lie import LieAutoencoder
from liestack.sklearn._rbm import RBM
from liestack.sklearn._stacks import StackClassifier, StackRegressor

__all__ = ["RBM", "LieAutoencoder", "StackClassifier", "StackRegressor"]
