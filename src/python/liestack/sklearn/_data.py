"""From what scikit-learn's users pass to the core's tensors."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
from torch import Tensor

Array = NDArray[Any]

# Sorting copies the rows, so larger data keeps its order.
_MOST_SORTED_ENTRIES = 1_000_000


def as_tensor(rows: Any) -> Tensor:
    """An array or a CSR matrix, without a copy where torch can share its memory."""
    # The core only reads them, so neither read-only memory nor the state of CSR matters here.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        if sparse.issparse(rows):
            if not rows.has_canonical_format:
                rows = rows.copy()
                rows.sum_duplicates()
            starts, columns, values = map(as_tensor, (rows.indptr, rows.indices, rows.data))
            return torch.sparse_csr_tensor(starts, columns, values, rows.shape, device="cpu")
        is_long = rows.dtype.type is np.longdouble
        native = rows.astype(np.float64 if is_long else rows.dtype.newbyteorder("="), copy=False)
        is_awkward = any(step < 0 or step % native.itemsize for step in native.strides)
        return torch.from_numpy(native.copy() if is_awkward else native)


def empty_of(dtype: torch.dtype) -> Tensor:
    return torch.empty(0, dtype=dtype, device="cpu")


def float_like(rows: Any, targets: Array | None = None) -> Tensor:
    """An empty tensor of the type to compute in: float64 unless float32 holds every value."""
    fits = bool(np.can_cast(rows.dtype, "f4")) and (targets is None or _suit_float32(targets))
    return empty_of(torch.float32 if fits else torch.float64)


def _suit_float32(targets: Array) -> bool:
    """Whether it holds their squares, and their digits more closely than a model predicts them."""
    sizes = np.abs(targets.astype(np.float64)).max(axis=0)
    if not ((sizes == 0) | ((sizes > 1e-15) & (sizes < 1e15))).all():
        return False
    return bool((np.finfo(np.float32).eps * sizes <= 1e-4 * targets.std(axis=0, dtype="f8")).all())


def checked(estimator: Any, X: Any, *y: Any, reset: bool = False, **options: Any) -> Any:
    """`validate_data`, which leaves any real type as it is."""
    if not reset:
        check_is_fitted(estimator)
    return validate_data(estimator, X, *y, reset=reset, accept_sparse="csr", **options)


def map_dense(function: Callable[[Tensor], Tensor], rows: Any, like: Tensor) -> Array:
    """`function` of the rows, which it gets in dense pieces of the type of `like`."""
    step = max(1, 2**22 // rows.shape[1])
    pieces = (as_tensor(rows[i : i + step]) for i in range(0, rows.shape[0], step))
    return torch.cat([function(piece.to_dense().to(like)) for piece in pieces]).numpy()


def mean_row(X: Any, sample_weight: Any) -> Array:
    """The mean of enough of the rows that count, as a matrix of one row."""
    weights = _check_sample_weight(sample_weight, X, dtype=np.float64)
    counting = np.flatnonzero(weights)
    some = counting[:: 1 + len(counting) * X.shape[1] // 2**22]
    rows = X[some].toarray() if sparse.issparse(X) else X[some]
    return np.asarray(
        np.average(rows.astype(np.float64, order="C"), 0, weights[some], keepdims=True)
    )


class Examples(NamedTuple):
    inputs: Tensor
    targets: Tensor
    weights: Tensor | None


def examples(X: Any, y: Array | None, sample_weight: Any, may_copy: bool = True) -> Examples:
    """Small data is sorted, so that neither the rows' order nor their units change the result."""
    weights = None
    if sample_weight is not None:
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    y = np.zeros(X.shape[0]) if y is None else y
    if math.prod(X.shape) <= _MOST_SORTED_ENTRIES and (weights is None or weights.any()):
        X = X.toarray() if sparse.issparse(X) else X
        kept = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        order = kept[np.lexsort([_keys(y[kept].reshape(len(kept), -1)), _keys(X[kept])])]
        if (
            may_copy
            and weights is not None
            and weights.sum() * X.size <= _MOST_SORTED_ENTRIES * len(y)
            and not (weights % 1).any()
        ):
            # The core's result would differ from that of copies by rounding, which training grows.
            order, weights = order.repeat(weights[order].astype(int)), None
        X, y, weights = X[order], y[order], None if weights is None else weights[order]
    return Examples(as_tensor(X), as_tensor(y), None if weights is None else as_tensor(weights))


def _keys(rows: Array) -> Array:
    """A number for each row, which only equal rows share."""
    rows = rows.astype(np.float64, order="C")
    rows -= rows.min(axis=0)
    sizes = rows.max(axis=0)
    direction = np.random.default_rng(0).random(len(sizes)) / np.where(sizes > 0, sizes, 1)
    # Not the BLAS, whose rounding depends on a row's place.
    return np.asarray((rows * direction).sum(axis=1))
