#include "step/adagrad_rule.h"

#include "support/float_types.h"

namespace liestack::detail {

Move AdagradRule::move(Backend& backend, const RuleInput& input) const {
  const at::Tensor& sum = input.state[0];
  if (input.age == 0) {
    as_real(sum).fill_(initial_accumulator_value);
  }
  const at::Tensor tangent = tangent_gradient(backend, input);
  const at::Tensor direction = backend.empty_like(tangent);
  backend.add_squares(sum, 1, 1, tangent);
  backend.divide_by_root(direction, tangent, sum, safe_offset(eps));
  return {input.x, direction, -lr / (1 + (static_cast<double>(input.age) * lr_decay)),
          Velocity::Projection};
}

double AdagradRule::longest_direction(const InputNorms& norms) const {
  return longest_quotient(norms.gradient, eps, 1, norms.ones);
}

} // namespace liestack::detail
