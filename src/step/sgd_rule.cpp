#include "step/sgd_rule.h"

namespace liestack::detail {

std::vector<std::string_view> SGDRule::state_names() const {
  return momentum == 0 ? std::vector<std::string_view>()
                       : std::vector<std::string_view>{"momentum_buffer"};
}

Move SGDRule::move(Backend& backend, const RuleInput& input) const {
  const at::Tensor& x = input.x;
  if (momentum == 0) {
    return {x, input.gradient, -lr, Velocity::Gradient};
  }
  const at::Tensor& buffer = input.state[0];
  // As in torch, the first gradient is not dampened.
  const double share = input.age == 0 ? 1 : 1 - dampening;
  if (retraction == Retraction::Polar && !input.has_lengths) {
    backend.assign(buffer, {{momentum, buffer}, {share, input.gradient}});
    return {.x = x,
            .direction = nesterov ? backend.sum({{1, input.gradient}, {momentum, buffer}}) : buffer,
            .scale = -lr,
            .momentum = {buffer, momentum, nesterov ? 1 / (1 + momentum) : 1}};
  }
  if (!nesterov) {
    add_gradient(backend, buffer, momentum, share, input);
    return {x, buffer, -lr, Velocity::Projection};
  }
  const at::Tensor direction = backend.empty_like(x);
  add_gradient(backend, direction, 0, 1, input);
  backend.assign(buffer, {{momentum, buffer}, {share, direction}});
  backend.assign(direction, {{1, direction}, {momentum, buffer}});
  return {x, direction, -lr, Velocity::Projection};
}

double SGDRule::longest_direction(const InputNorms& norms) const {
  const double buffer =
      (std::abs(momentum) * norms.state) + ((1 + std::abs(dampening)) * norms.gradient);
  return norms.gradient + ((1 + std::abs(momentum)) * buffer);
}

} // namespace liestack::detail
