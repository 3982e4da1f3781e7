#pragma once

#include "io/export/subject.h"

namespace liestack::detail {

/// Dimensions that grow and shrink together, such as the batch of the data and of its mask.
struct Axis {
  /// Indices into a `Shape`. The first belongs to no other axis, and its size is the axis's.
  std::vector<size_t> dimensions;

  /// The sizes are `example` plus multiples of `step`, from `least` to `most`.
  int64_t example = 0;
  int64_t step = 1;
  int64_t least = 0;
  int64_t most = INT64_MAX;

  [[nodiscard]] bool allows(int64_t size) const {
    return size >= least && size <= most && (size - example) % step == 0;
  }

  /// `shape`, in which this axis has the example's size, with `size` in its place.
  [[nodiscard]] Shape resized(Shape shape, int64_t size) const {
    for (const size_t dimension : dimensions) {
      shape[dimension] += size - example;
    }
    return shape;
  }
};

/// A bound on the sizes of two axes together, such as those of a cache and of the new tokens.
struct SumLimit {
  size_t first, second;
  int64_t most;
};

/// The axes along which the module runs the same operations as on the example, with no upper bounds
/// yet. No `pinned` dimension is in one.
std::vector<Axis> find_axes(Subject& subject, const std::vector<bool>& pinned);

} // namespace liestack::detail
