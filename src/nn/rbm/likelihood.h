#pragma once

#include "liestack/nn/rbm.h"

namespace liestack::detail {

/// `free_energy`, without a holder.
at::Tensor free_energy_of(const RBMImpl& rbm, const at::Tensor& visible);

/// Throws if Bernoulli units have no such states as these rows, which then have no probability.
void check_are_states(const RBMImpl& rbm, const at::Tensor& visible);

/// As `pseudo_log_likelihood`, but each row's unit follows from its values and the `seed`, not from
/// its place. Bernoulli rows need not be binary: the unit's value v is replaced by 1 − v.
at::Tensor pseudo_log_likelihood_by_content(const RBM& rbm, const at::Tensor& visible,
                                            uint64_t seed);

} // namespace liestack::detail
