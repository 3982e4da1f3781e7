#pragma once

#include "step/weight.h"

#include <optional>

/// Whether a step overflows. It works in place, so that must be known before it begins. Bounds
/// settle it for an ordinary step, and any other is first taken on a copy.
namespace liestack::detail {

/// Bounds that hold for each matrix of some weights.
struct Sizes {
  /// Frobenius norms.
  double gradient = 0, state = 0;

  double squared_length = 0, inverse_length = 0;
};

/// A step of `type` cannot square the entries of a shorter vector. Its own are far longer, so only
/// a user can have set one so.
double least_steppable_length(at::ScalarType type);

/// If no number in the step of weights that are `like` this one can come near overflow, a bound on
/// their state after it. That leaves out sums of squares, which only make a step shorter.
std::optional<double> state_after_safe_step(const Weight& like, const Sizes& sizes);

/// `weight` with tensors of its own, for a trial.
Weight stand_in_for(const Weight& weight);

/// Whether a step has left `weight` and its state fit for the next one.
bool is_sound(const Weight& weight);

} // namespace liestack::detail
