#pragma once

#include "step/rule.h"

namespace liestack::detail {

/// Adam and AMSGrad. Both moments are of the projected gradient, by entry, and the step follows the
/// projection of Adam's usual update.
struct AdamRule : AdaptiveRule {
  [[nodiscard]] std::vector<std::string_view> state_names() const override;
  [[nodiscard]] Move move(Backend& backend, const RuleInput& input) const override;
  [[nodiscard]] double longest_direction(const InputNorms& norms) const override;

  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  bool amsgrad = false;
};

} // namespace liestack::detail
