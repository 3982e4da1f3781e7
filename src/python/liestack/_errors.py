"""The extension raises these by name."""


class Error(RuntimeError, ValueError):
    """Any error of liestack. Users of PyTorch and of scikit-learn each expect one of its bases."""


class DivergenceError(Error):
    """Training has produced NaN or Inf. A lower learning rate usually mends it."""


class NonFiniteGradientError(DivergenceError):
    """A step has refused a gradient that holds NaN or Inf, and has changed nothing."""
