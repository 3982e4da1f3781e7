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

  /// If the tensors above are views of one `part` of a parameter, that parameter.
  at::Tensor whole = {};
  Part part = {};

  /// The tensor that holds the tag and the `grad()`.
  [[nodiscard]] const at::Tensor& parameter() const { return whole.defined() ? whole : value; }
};

/// A weight for each part of `weight`, on the same memory.
inline std::vector<Weight> split(const Weight& weight) {
  std::vector<Weight> weights;
  for (const Part& part : parts_of(weight.constraint)) {
    Weight& each = weights.emplace_back(weight);
    each.value = part.of(weight.value.detach());
    each.gradient = part.of(weight.gradient.defined() ? weight.gradient.to_dense() : at::Tensor());
    each.master = part.of(weight.master);
    for (at::Tensor& state : each.state) {
      state = part.of(state);
    }
    each.constraint = part.constraint;
    each.whole = weight.value;
    each.part = part;
  }
  return weights;
}

} // namespace liestack::detail
