#pragma once

#include "step/adam_rule.h"

namespace liestack::detail {

/// Muon (Jordan et al., 2024) on the manifold: the step follows Nesterov's momentum of the
/// projected gradient, orthogonalised. The state is AdamW's, and learnt lengths move as under
/// AdamW.
struct MuonRule : AdamWRule {
  [[nodiscard]] Move move(Backend& backend, const RuleInput& input) const override;
  [[nodiscard]] double longest_direction(const InputNorms& norms) const override;
  [[nodiscard]] Pace pace_with_lengths() const override;
};

} // namespace liestack::detail
