#pragma once

#include "stiefel/tag/constraint.h"

#include <vector>

namespace liestack::detail {

/// An untagged parameter at its first step.
struct Newcomer {
  at::Tensor value;
  size_t group, index;

  /// The tag that it had when the optimizer's loaded state was saved.
  Constraint saved_tag = {};
};

/// Whether the user has said how `parameter` is to train, by a tag or by marking it as free.
bool is_marked(const at::Tensor& parameter);

/// Throws for an unmarked one of `newcomers` if there is evidence that it has lost a tag:
///  - the loaded state is that of a tagged weight,
///  - a tagged weight has the same values, as the original of a clone does, or
///  - it is orthogonal, and the optimizer `has_marks` on no parameter at all.
void refuse_lost_tags(const std::vector<Newcomer>& newcomers, bool has_marks);

} // namespace liestack::detail
