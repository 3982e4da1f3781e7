#include "step/rule.h"

#include "stiefel/lengths.h"
#include "support/float_types.h"

#include <cmath>

namespace liestack::detail {

void add_gradient(Backend& backend, const at::Tensor& out, double keep, double share,
                  const RuleInput& input) {
  const Move move{input.x, input.gradient, share, Velocity::Gradient};
  (input.has_lengths ? add_projection_with_lengths : add_velocity)(backend, out, keep, move);
}

double rounding_of_gradient(const RuleInput& input) {
  const double of_products = (8 + std::sqrt(input.x.size(1))) * epsilon(input.x.scalar_type());
  return std::max(of_products, epsilon(input.weight_type) / 2);
}

at::Tensor tangent_gradient(Backend& backend, const RuleInput& input) {
  at::Tensor tangent = backend.empty_like(input.x);
  const at::Tensor removed = (input.has_lengths ? add_projection_with_lengths : add_velocity)(
      backend, tangent, 0, {input.x, input.gradient});
  const double rounding = rounding_of_gradient(input);
  backend.zero_if_below(tangent, input.has_lengths ? rounding : rounding / 2, removed);
  return tangent;
}

} // namespace liestack::detail
