#pragma once

#include "io/export/axes.h"

namespace liestack::detail {

/// A size for each axis.
using Point = std::vector<int64_t>;

inline Point with_size(Point point, size_t index, int64_t size) {
  point[index] = size;
  return point;
}

/// Moves `good` and `bad` towards each other until they are one `step` apart.
void bisect(int64_t& good, int64_t& bad, int64_t step, const std::function<bool(int64_t)>& holds);

/// A bound on the sizes of two axes together, such as those of a cache and of the new tokens.
struct SumLimit {
  size_t first, second;
  int64_t most;
};

/// The shapes that a file accepts.
struct Region {
  Shape example_shape;
  std::vector<Axis> axes;
  std::vector<SumLimit> sum_limits;

  /// The point at which each axis has the size in that member, such as `&Axis::most`.
  [[nodiscard]] Point point_of(int64_t Axis::* size) const {
    Point point;
    for (const Axis& axis : axes) {
      point.push_back(axis.*size);
    }
    return point;
  }

  [[nodiscard]] Shape shape_at(const Point& point) const {
    Shape shape = example_shape;
    for (size_t i = 0; i < axes.size(); ++i) {
      shape = axes[i].resized(std::move(shape), point[i]);
    }
    return shape;
  }

  [[nodiscard]] bool is_within_sums(const Point& point) const {
    return std::ranges::all_of(sum_limits, [&](const SumLimit& limit) {
      return point[limit.first] + point[limit.second] <= limit.most;
    });
  }

  /// Cuts off `point`, for which `holds` is false. Of the axes that make it so, it narrows the one
  /// that is furthest out, and returns them all.
  std::vector<size_t> exclude(Point point, const std::function<bool(const Point&)>& holds);
};

} // namespace liestack::detail
