"""Orthogonal weights for PyTorch, kept exact by geodesic steps.

    liestack.make_orthogonal(model)
    optimizer = liestack.StiefelAdamW(model.parameters(), lr=1e-3)

`liestack.sklearn` has the estimators.
"""

from liestack import _version_check  # noqa: F401  It must come before the extension.
from liestack._core import (
    LBFGSStatus,
    geodesic,
    is_tagged_orthogonal,
    is_tagged_orthonormal,
    nearest_orthonormal,
    project_tangent,
    riemannian_gradient,
)
from liestack._errors import DivergenceError, Error, NonFiniteGradientError
from liestack._optim import (
    StiefelAdagrad,
    StiefelAdam,
    StiefelAdamW,
    StiefelLBFGS,
    StiefelMuon,
    StiefelRMSprop,
    StiefelSGD,
)
from liestack._tags import (
    copy_orthonormal_tags,
    make_orthogonal,
    make_orthonormal,
    orthogonality_error,
    untag_orthonormal,
)

__all__ = [
    "DivergenceError",
    "Error",
    "LBFGSStatus",
    "NonFiniteGradientError",
    "StiefelAdagrad",
    "StiefelAdam",
    "StiefelAdamW",
    "StiefelLBFGS",
    "StiefelMuon",
    "StiefelRMSprop",
    "StiefelSGD",
    "copy_orthonormal_tags",
    "geodesic",
    "is_tagged_orthogonal",
    "is_tagged_orthonormal",
    "make_orthogonal",
    "make_orthonormal",
    "nearest_orthonormal",
    "orthogonality_error",
    "project_tangent",
    "riemannian_gradient",
    "untag_orthonormal",
]
