#pragma once

#include "train/rows.h"

namespace liestack::detail {

/// A tensor for the rows [begin, end).
using OfRange = std::function<at::Tensor(int64_t begin, int64_t end)>;

/// The pre-activation of `layer` for `rows`, whose values it checks, without autograd. For sparse
/// rows, its time follows their entries. Both arguments must outlive it.
OfRange first_preactivation(const DenseImpl& layer, const Rows& rows);

/// For each input, a bound on a term that the sum for sparse rows adds and may take away again.
at::Tensor terms_at_zero(const DenseImpl& layer);

} // namespace liestack::detail
