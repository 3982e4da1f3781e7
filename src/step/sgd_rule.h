#pragma once

#include "step/rule.h"

namespace liestack::detail {

/// Gradient descent. With momentum, the buffer gathers the Riemannian gradient by torch's rules,
/// and the step follows its projection. The polar retraction takes the gradient as it is.
struct SGDRule : Rule {
  [[nodiscard]] std::vector<std::string_view> state_names() const override;
  [[nodiscard]] Move move(Backend& backend, const RuleInput& input) const override;
  [[nodiscard]] double longest_direction(const InputNorms& norms) const override;

  template <typename Visit> void for_each_option(const Visit& visit) {
    LIESTACK_OPTION(lr);
    LIESTACK_OPTION(momentum);
    LIESTACK_OPTION(dampening);
    LIESTACK_OPTION(weight_decay);
    LIESTACK_OPTION(nesterov);
  }

  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
};

} // namespace liestack::detail
