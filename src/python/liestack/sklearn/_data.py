"""From what scikit-learn's users pass to the core's tensors."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
from torch import Tensor

Array = NDArray[Any]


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


def trains_in_float32(rows: Any, targets: Array) -> bool:
    """Whether its rounding would be far below what varies in each column."""
    some = rows[:: 1 + rows.shape[0] // 256]
    parts = [some, rows.min(axis=0), rows.max(axis=0)]
    some, least, most = (np.asarray(p.toarray() if sparse.issparse(p) else p, "f8") for p in parts)
    sizes, ranges = np.maximum(-least, most), most - least
    middles = np.median(some, axis=0)
    spreads = np.median(np.abs(some - middles), axis=0)
    offsets_fit = np.abs(middles) <= 100 * np.where(spreads > 0, spreads, ranges)
    sizes_fit = (sizes == 0) | ((sizes > 1e-12) & (sizes < 1e15))
    return bool((sizes_fit & (offsets_fit | (ranges <= 1e-13 * sizes))).all()) and _suit_float32(
        targets
    )


def checked(estimator: Any, X: Any, *y: Any, reset: bool = False, **options: Any) -> Any:
    """`validate_data`, which leaves any real type as it is."""
    if not reset:
        check_is_fitted(estimator)
    return validate_data(estimator, X, *y, reset=reset, accept_sparse="csr", **options)


def checked_weights(sample_weight: Any, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    return np.asarray(
        _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    )


def _is_mark(unlabelled: Any, value: Any) -> bool:
    """A column of text holds -1 as text, and its gaps as None, NaN or pandas' NA."""
    is_equal = None if value is None else value == value
    if not isinstance(is_equal, bool | np.bool_) or not is_equal:
        return bool(unlabelled != unlabelled)
    return bool(value == unlabelled or (isinstance(value, str) and value == str(unlabelled)))


def labelled_part(y: Any, unlabelled: Any) -> tuple[Array, Array]:
    """The indices of the rows whose target is not `unlabelled`, and those targets."""
    # As objects, since numpy would turn a -1 among strings into a string.
    values = np.asarray(y, dtype=None if hasattr(y, "dtype") else object)
    if values.dtype.kind in "OU":
        marks = np.vectorize(partial(_is_mark, unlabelled), otypes=[bool])(values)
    else:
        marks = values != values if unlabelled != unlabelled else values == unlabelled
    marks = marks.reshape(len(values), -1)
    if (partly := np.flatnonzero(marks.any(axis=1) & ~marks.all(axis=1))).size:
        raise ValueError(f"row {partly[0]} of y has only some of its targets: give it all or none")
    kept = np.flatnonzero(~marks[:, 0])
    if not kept.size:
        raise ValueError(f"no row has a target, since all of y is unlabelled={unlabelled!r}")
    return kept, np.array(values[kept].tolist()) if values.dtype == object else values[kept]


def map_dense(function: Callable[[Tensor], Tensor], rows: Any, like: Tensor) -> Array:
    """`function` of the rows, which it gets in dense pieces of the type of `like`."""
    step = max(1, 2**22 // rows.shape[1])
    pieces = (as_tensor(rows[i : i + step]) for i in range(0, rows.shape[0], step))
    return torch.cat([function(piece.to_dense().to(like)) for piece in pieces]).numpy()


class Examples(NamedTuple):
    inputs: Tensor
    targets: Tensor
    weights: Tensor | None


def examples(X: Any, y: Array | None, sample_weight: Any, most_sorted: int = 1_000_000) -> Examples:
    """Small data is sorted, so that neither the rows' order nor their units change the result.

    Sorting copies the rows, so data of more than `most_sorted` entries keeps its order.
    """
    weights = checked_weights(sample_weight, X)
    y = np.zeros(X.shape[0]) if y is None else y
    if math.prod(X.shape) <= most_sorted and (weights is None or weights.any()):
        X = X.toarray() if sparse.issparse(X) else X
        kept = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        order = kept[np.lexsort([_keys(y[kept].reshape(len(kept), -1)), _keys(X[kept])])]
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
