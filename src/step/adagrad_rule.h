#pragma once

#include "step/rule.h"

namespace liestack::detail {

/// Adagrad on the projected gradient. The step follows the projection of its usual update.
struct AdagradRule : AdaptiveRule {
  [[nodiscard]] std::vector<std::string_view> state_names() const override { return {"sum"}; }
  [[nodiscard]] Move move(Backend& backend, const RuleInput& input) const override;
  [[nodiscard]] double longest_direction(const InputNorms& norms) const override;

  template <typename Visit> void for_each_option(const Visit& visit) {
    LIESTACK_OPTION(lr);
    LIESTACK_OPTION(lr_decay);
    LIESTACK_OPTION(weight_decay);
    LIESTACK_OPTION(initial_accumulator_value);
    LIESTACK_OPTION(eps);
  }

  double lr_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 0;
};

} // namespace liestack::detail
