#pragma once

#include "step/rule.h"
#include "stiefel/tag/constraint.h"

#include <c10/util/SmallVector.h>

namespace liestack::detail {

/// One tagged weight in a step. The optimizer fills it in, and keeps `state` and `master`
/// afterwards.
struct Weight {
  at::Tensor value, gradient;

  Constraint constraint;

  /// Weights with the same rule may step together.
  const Rule* rule;

  /// As in `RuleInput`, but like `value` in shape, and undefined before the first step.
  c10::SmallVector<at::Tensor, 3> state;
  int64_t age = 0;

  /// The float32 copy of a half-precision weight; undefined before its first step.
  at::Tensor master;

  /// Where the user has put it, for errors.
  size_t group = 0;
  size_t index = 0;
};

} // namespace liestack::detail
