#pragma once

#include "io/export/pattern.h"
#include "io/export/region.h"

namespace liestack::detail {

/// Where one pattern stands for the module.
struct Survey {
  Pattern pattern;
  Region region;

  /// Some small shapes at which the pattern gives the module's own trace, so that it is safe to
  /// run.
  std::vector<Shape> safe_shapes;
};

/// Traces the module along `axes` and across them, each up to its `most`, and narrows them until
/// one pattern gives every trace within their bounds, also at sizes that it was not fitted to. If
/// `shapes_follow_values`, it also varies the values.
Survey survey(Subject& subject, std::vector<Axis> axes, bool shapes_follow_values);

} // namespace liestack::detail
