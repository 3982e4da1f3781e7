#pragma once

#include "step/rule.h"

namespace liestack::detail {

/// Geodesic gradient descent. With momentum, the buffer gathers G − X·Gᴴ·X by torch's rules, and
/// the step follows its projection.
struct SGDRule : Rule {
  [[nodiscard]] std::vector<std::string_view> state_names() const override;
  [[nodiscard]] Move move(Backend& backend, const RuleInput& input) const override;
  [[nodiscard]] double longest_direction(const InputNorms& norms) const override;

  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
};

} // namespace liestack::detail
