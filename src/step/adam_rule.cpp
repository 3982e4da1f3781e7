#include "step/adam_rule.h"

#include <cmath>

namespace liestack::detail {

std::vector<std::string_view> AdamRule::state_names() const {
  std::vector<std::string_view> names{"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  names.resize(amsgrad ? 3 : 2);
  return names;
}

Move AdamRule::move(Backend& backend, const RuleInput& input) const {
  const at::Tensor& mean = input.state[0];
  const at::Tensor& square = input.state[1];
  const at::Tensor direction = tangent_gradient(backend, input);
  backend.assign(mean, {{beta1, mean}, {1 - beta1, direction}});
  backend.add_squares(square, beta2, 1 - beta2, direction);
  if (amsgrad) {
    backend.raise_to(input.state[2], square);
  }
  // Both corrections for the start at zero go into the numbers.
  const auto step = static_cast<double>(input.age + 1);
  const double root_correction = std::sqrt(1 - std::pow(beta2, step));
  backend.divide_by_root(direction, mean, input.state.back(), safe_offset(eps * root_correction));
  return {input.x, direction, -lr * root_correction / (1 - std::pow(beta1, step)),
          Velocity::Projection};
}

double AdamRule::longest_direction(const InputNorms& norms) const {
  // Cauchy and Schwarz on the two moments' sums.
  const double most_each =
      (1 - beta1) / std::sqrt((1 - beta2) * std::max(0.0, 1 - (beta1 * beta1 / beta2)));
  return (1 + longest_quotient(norms.state + norms.gradient, eps * std::sqrt(1 - beta2), most_each,
                               norms.ones)) /
         std::abs(1 - beta1);
}

} // namespace liestack::detail
