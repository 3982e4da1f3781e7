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

  /// The module was seen to differ or to fail just past this size. Between `most` and it, nothing
  /// is known.
  int64_t limit = INT64_MAX;

  [[nodiscard]] bool allows(int64_t size) const {
    return size >= least && size <= most && (size - example) % step == 0;
  }

  /// The size at or next to `size`, towards the example's, that the steps reach.
  [[nodiscard]] int64_t in_step(int64_t size) const { return size + ((example - size) % step); }

  /// Leaves a range of at most `steps` steps that holds the example.
  void narrow_to(int64_t steps) {
    least = std::max(least, std::min(example - (steps / 2 * step), most - (steps * step)));
    most = std::min(most, least + (steps * step));
  }

  /// `shape`, in which this axis has the example's size, with `size` in its place.
  [[nodiscard]] Shape resized(Shape shape, int64_t size) const {
    for (const size_t dimension : dimensions) {
      shape[dimension] += size - example;
    }
    return shape;
  }
};

/// The axes along which the module runs the same operations as on the example, with no upper bounds
/// yet. No `pinned` dimension is in one.
std::vector<Axis> find_axes(Subject& subject, const std::vector<bool>& pinned);

} // namespace liestack::detail
