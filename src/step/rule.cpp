#include "step/rule.h"

#include "support/float_types.h"

#include <cmath>

namespace liestack::detail {

at::Tensor tangent_gradient(Backend& backend, const RuleInput& input) {
  at::Tensor tangent = backend.empty_like(input.x);
  const at::Tensor twice_normal =
      add_velocity(backend, tangent, 0, {input.x, input.gradient, 1, Velocity::Projection});
  const double of_products = (8 + std::sqrt(input.x.size(1))) * epsilon(input.x.scalar_type());
  backend.zero_if_below(tangent, std::max(of_products, epsilon(input.weight_type) / 2) / 2,
                        twice_normal);
  return tangent;
}

} // namespace liestack::detail
