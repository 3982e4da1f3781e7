#pragma once

#include "step/weight.h"

/// The errors of a step. Each looks at weights one by one, so it is called only on suspicion.
namespace liestack::detail {

/// "group 0, index 3"
std::string place_in_words(size_t group, size_t index);

/// Throws a `NonFiniteGradientError` for the one of `weights` that deserves it.
[[noreturn]] void refuse_gradient(const std::vector<Weight*>& weights);

/// Throws a `NonFiniteGradientError` for a `weight` whose step cannot be held in its type.
[[noreturn]] void refuse_step(const Weight& weight);

/// Throws if `weight` has a learnt length that is too small to step with.
void refuse_vanished_vectors(const Weight& weight);

/// Throws unless the drift of `weights` is rounding from outside that a step can absorb.
void refuse_unless_rounded(const std::vector<Weight*>& weights);

} // namespace liestack::detail
