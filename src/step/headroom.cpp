#include "step/headroom.h"

#include "stiefel/drift.h"
#include "stiefel/lengths.h"
#include "stiefel/retraction/polar_motion.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>

namespace liestack::detail {

double least_steppable_length(at::ScalarType type) {
  return shortest_length(at::toOpMathType(type), 1) / 1000;
}

std::optional<double> state_after_safe_step(const Weight& like, const Sizes& sizes) {
  const Rule& rule = *like.rule;
  const at::ScalarType type = like.value.scalar_type();
  const bool has_lengths = like.constraint.has_lengths;
  const double ones = std::sqrt(like.value.numel() / like.constraint.matrices);
  const double length = std::sqrt(sizes.squared_length);
  const double decay = has_lengths ? std::abs(rule.weight_decay) * length : 0;
  const double gradient = (2 * sizes.gradient) + (decay * ones);
  const double direction = rule.longest_direction({gradient, sizes.state, ones});
  const double pace = has_lengths ? rule.pace_with_lengths().of_lengths : 1;
  // The rate itself is squared too, however short the direction is.
  const double reach = length + (std::abs(rule.lr) * ((pace * (direction + 1)) + decay));
  // Each of these is squared on the way.
  const double limit = std::sqrt(largest_number(at::toOpMathType(type))) / 16;
  const bool may_be_refused = rule.retraction == Retraction::Polar && reach > kLongestPolarMove / 2;
  const bool is_safe = gradient + sizes.state + direction + reach <= limit && !may_be_refused &&
                       sizes.inverse_length * least_steppable_length(type) <= 1 &&
                       (!has_lengths || reach <= largest_number(type));
  return is_safe ? std::optional(std::max(sizes.state + gradient, direction)) : std::nullopt;
}

Weight stand_in_for(const Weight& weight) {
  const auto own = [](at::Tensor& tensor) { tensor = tensor.defined() ? tensor.clone() : tensor; };
  Weight copy = weight;
  copy.whole.reset();
  own(copy.value);
  own(copy.master);
  std::ranges::for_each(copy.state, own);
  return copy;
}

bool is_sound(const Weight& weight) {
  const at::Tensor x = as_matrices(weight.value, weight.constraint);
  return is_finite(lengths_of(x).square()) &&
         max_drift(x, weight.constraint.has_lengths) <= kLargestRounding &&
         std::ranges::all_of(weight.state, is_finite);
}

} // namespace liestack::detail
