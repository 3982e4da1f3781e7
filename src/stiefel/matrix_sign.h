#pragma once

#include "backend/backend.h"

namespace liestack::detail {

/// Muon's orthogonalisation of the tall matrices `v`, in place: it keeps their singular vectors,
/// and brings all but the smallest singular values to between 0.7 and 1.2. Each matrix is first
/// divided by its norm plus `eps`. The result serves a direction, so it may be rounded.
void orthogonalise(Backend& backend, const at::Tensor& v, double eps);

} // namespace liestack::detail
