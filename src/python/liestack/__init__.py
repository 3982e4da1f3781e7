"""Orthogonal weights for PyTorch, kept exact by geodesic steps.

    liestack.make_orthogonal(model)
    optimizer = liestack.StiefelAdamW(model.parameters(), lr=1e-3)

`liestack.nn` has modules that keep distances, and `liestack.sklearn` has the estimators.
"""

from liestack import (
    _version_check,  # noqa: F401  It must come before the extension.
    nn,
)
from liestack._certificates import certified_radius, lipschitz_bound, radius_loss
from liestack._core import (
    LBFGSStatus,
    geodesic,
    is_tagged_orthogonal,
    is_tagged_orthonormal,
    nearest_orthonormal,
    project_tangent,
    riemannian_gradient,
)
from liestack._errors import DivergenceError, Error, NonFiniteGradientError, NotCertifiableError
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
    "NotCertifiableError",
    "certified_radius",
    "lipschitz_bound",
    "nn",
    "radius_loss",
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
