#pragma once

#include "step/weight.h"

/// Whether a step overflows. It works in place, so that must be known before it begins. Bounds
/// settle it for an ordinary step, and any other is first taken on a copy.
namespace liestack::detail {

/// Bounds that hold for each matrix of some weights.
struct Sizes {
  /// Frobenius norms.
  double gradient, state;

  double squared_length;
};

/// Whether no number in the step of weights that are `like` this one can come near overflow.
bool has_headroom(const Weight& like, const Sizes& sizes);

/// `weight` with tensors of its own, for a trial.
Weight stand_in_for(const Weight& weight);

/// Whether a step has left `weight` and its state fit for the next one.
bool is_sound(const Weight& weight);

} // namespace liestack::detail
