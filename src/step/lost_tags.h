#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace liestack::detail {

/// An untagged parameter at its first step.
struct Newcomer {
  at::Tensor value;
  size_t group, index;
};

/// Throws for a matrix that is orthogonal to rounding and not marked as free, as in the clone of a
/// tagged model.
void refuse_lost_tags(const std::vector<Newcomer>& newcomers);

} // namespace liestack::detail
