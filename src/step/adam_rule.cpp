#include "step/adam_rule.h"

#include <cmath>

namespace liestack::detail {

std::vector<std::string_view> AdamRule::state_names() const {
  std::vector<std::string_view> names{"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  names.resize(amsgrad ? 3 : 2);
  return names;
}

void AdamRule::update_moments(Backend& backend, const RuleInput& input,
                              const at::Tensor& tangent) const {
  const auto [beta1, beta2] = betas;
  const at::Tensor& mean = input.state[0];
  const at::Tensor& square = input.state[1];
  backend.assign(mean, {{beta1, mean}, {1 - beta1, tangent}});
  backend.add_squares(square, beta2, 1 - beta2, tangent);
  if (amsgrad) {
    backend.raise_to(input.state[2], square);
  }
}

double AdamRule::write_update(Backend& backend, const RuleInput& input,
                              const at::Tensor& direction) const {
  const auto [beta1, beta2] = betas;
  // Both corrections for the start at zero go into the numbers.
  const auto step = static_cast<double>(input.age + 1);
  const double root_correction = std::sqrt(1 - std::pow(beta2, step));
  backend.divide_by_root(direction, input.state[0], input.state.back(),
                         safe_offset(eps * root_correction));
  return root_correction / (1 - std::pow(beta1, step));
}

Move AdamRule::move(Backend& backend, const RuleInput& input) const {
  const at::Tensor direction = tangent_gradient(backend, input);
  update_moments(backend, input, direction);
  return {input.x, direction, -lr * write_update(backend, input, direction)};
}

double AdamRule::longest_direction(const InputNorms& norms) const {
  const auto [beta1, beta2] = betas;
  // Cauchy and Schwarz on the two moments' sums.
  const double most_each =
      (1 - beta1) / std::sqrt((1 - beta2) * std::max(0.0, 1 - (beta1 * beta1 / beta2)));
  return (1 + longest_quotient(norms.state + norms.gradient, eps * std::sqrt(1 - beta2), most_each,
                               norms.ones)) /
         std::abs(1 - beta1);
}

} // namespace liestack::detail
