#include "step/rmsprop_rule.h"

namespace liestack::detail {

std::vector<std::string_view> RMSpropRule::state_names() const {
  std::vector<std::string_view> names{"square_avg"};
  if (centered) {
    names.emplace_back("grad_avg");
  }
  if (momentum > 0) {
    names.emplace_back("momentum_buffer");
  }
  return names;
}

Move RMSpropRule::move(Backend& backend, const RuleInput& input) const {
  const at::Tensor tangent = tangent_gradient(backend, input);
  at::Tensor spread = input.state[0];
  backend.add_squares(spread, alpha, 1 - alpha, tangent);
  if (centered) {
    const at::Tensor& mean = input.state[1];
    backend.assign(mean, {{alpha, mean}, {1 - alpha, tangent}});
    spread = backend.sum({{1, spread}});
    backend.add_squares(spread, 1, -1, mean);
    backend.raise_to(spread, backend.sum({{0, mean}})); // Rounding can take a variance below 0.
  }
  at::Tensor direction = backend.empty_like(tangent);
  backend.divide_by_root(direction, tangent, spread, safe_offset(eps));
  if (momentum > 0) {
    const at::Tensor& buffer = input.state.back();
    backend.assign(buffer, {{momentum, buffer}, {1, direction}});
    direction = buffer;
  }
  return {input.x, direction, -lr, Velocity::Projection};
}

double RMSpropRule::longest_direction(const InputNorms& norms) const {
  // A steady gradient has no variance to divide by.
  const double most_each = centered ? HUGE_VAL : 1 / std::sqrt(1 - alpha);
  return longest_quotient(norms.gradient, eps, most_each, norms.ones) +
         (std::abs(momentum) * norms.state);
}

} // namespace liestack::detail
