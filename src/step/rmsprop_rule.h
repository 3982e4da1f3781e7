#pragma once

#include "step/rule.h"

namespace liestack::detail {

/// RMSprop on the projected gradient. The step follows the projection of its usual update.
struct RMSpropRule : AdaptiveRule {
  [[nodiscard]] std::vector<std::string_view> state_names() const override;
  [[nodiscard]] Move move(Backend& backend, const RuleInput& input) const override;
  [[nodiscard]] double longest_direction(const InputNorms& norms) const override;

  template <typename Visit> void for_each_option(const Visit& visit) {
    LIESTACK_OPTION(lr);
    LIESTACK_OPTION(alpha);
    LIESTACK_OPTION(eps);
    LIESTACK_OPTION(weight_decay);
    LIESTACK_OPTION(momentum);
    LIESTACK_OPTION(centered);
  }

  double alpha = 0;
  double eps = 0;
  double momentum = 0;
  bool centered = false;
};

} // namespace liestack::detail
