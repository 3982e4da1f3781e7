"""The extension raises these by name."""


class Error(RuntimeError, ValueError):
    """Any error of liestack. Users of PyTorch and of scikit-learn each expect one of its bases."""


class DivergenceError(Error):
    """Training has produced NaN or Inf. A lower learning rate usually mends it."""


class NonFiniteGradientError(DivergenceError):
    """A step would have met NaN or Inf, in a gradient or by overflow, and has changed nothing."""


class NotCertifiableError(Error):
    """The network is not of a kind for which a bound can be proven."""
