#pragma once

#include "liestack/nn/dense.h"
#include "nn/sparse/sparse_rows.h"

#include <functional>

namespace liestack::detail {

/// If an input's 0 lies further from its centre, in the layer's own units, a sum over entries would
/// lose digits.
constexpr double kFarthestZero = 4;

/// A tensor for the rows [begin, end).
using OfRange = std::function<at::Tensor(int64_t begin, int64_t end)>;

/// The pre-activation of `layer` for `rows` on its device, whose values it checks, in a time that
/// follows their entries. It is empty for a layer that needs dense rows. Both arguments must
/// outlive it.
OfRange sparse_preactivation(const DenseImpl& layer, const SparseRows& rows);

/// For each input, a bound on a term that this sum adds and may take away again.
at::Tensor terms_at_zero(const DenseImpl& layer);

} // namespace liestack::detail
