#pragma once

#include "liestack/nn/rbm.h"

namespace liestack::detail {

/// As `pseudo_log_likelihood`, but each row's unit follows from its values and the `seed`, not from
/// its place. Bernoulli rows need not be binary: the unit's value v is replaced by 1 − v.
at::Tensor pseudo_log_likelihood_by_content(const RBM& rbm, const at::Tensor& visible,
                                            uint64_t seed);

} // namespace liestack::detail
