#pragma once

#include "liestack/nn/dense.h"
#include "nn/sparse/sparse_rows.h"

#include <functional>

namespace liestack::detail {

/// A tensor for the rows [begin, end).
using OfRange = std::function<at::Tensor(int64_t begin, int64_t end)>;

/// The pre-activation of `layer` for `rows` on its device, whose values it checks, in a time that
/// follows their entries. It is empty for a layer that needs dense rows. Both arguments must
/// outlive it.
OfRange sparse_preactivation(const DenseImpl& layer, const SparseRows& rows);

/// For each input, a bound on a term that this sum adds and may take away again.
at::Tensor terms_at_zero(const DenseImpl& layer);

} // namespace liestack::detail
