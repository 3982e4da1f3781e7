#pragma once

#include "step/rule.h"

namespace liestack::detail {

/// Adam and AMSGrad. Both moments are of the projected gradient, by entry, and the step follows the
/// projection of Adam's usual update.
struct AdamRule : AdaptiveRule {
  [[nodiscard]] std::vector<std::string_view> state_names() const override;
  [[nodiscard]] Move move(Backend& backend, const RuleInput& input) const override;
  [[nodiscard]] double longest_direction(const InputNorms& norms) const override;

  template <typename Visit> void for_each_option(const Visit& visit) {
    LIESTACK_OPTION(lr);
    LIESTACK_OPTION(betas);
    LIESTACK_OPTION(eps);
    LIESTACK_OPTION(weight_decay);
    LIESTACK_OPTION(amsgrad);
  }

  std::tuple<double, double> betas;
  double eps = 0;
  bool amsgrad = false;

 protected:
  void update_moments(Backend& backend, const RuleInput& input, const at::Tensor& tangent) const;

  /// Adam's update is `direction` times the result.
  double write_update(Backend& backend, const RuleInput& input, const at::Tensor& direction) const;
};

struct AdamWRule : AdamRule {
  AdamWRule() { decoupled = true; }
};

} // namespace liestack::detail
