#pragma once

#include "io/export/axes.h"
#include "io/export/pattern.h"

namespace liestack::detail {

/// Where one pattern stands for the module.
struct Survey {
  Pattern pattern;
  std::vector<Axis> axes;
  std::vector<SumLimit> sum_limits;

  /// Some small shapes at which the pattern gives the module's own trace, so that it is safe to
  /// run.
  std::vector<Shape> safe_shapes;
};

/// Traces the module along `axes` and across them, and narrows them until one pattern gives every
/// trace within their bounds. If `shapes_follow_values`, it also varies the values.
Survey survey(Subject& subject, std::vector<Axis> axes, bool shapes_follow_values);

} // namespace liestack::detail
