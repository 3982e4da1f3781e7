#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace liestack::detail {

/// The loss at some time along a curve, and its derivative. The loss is NaN if the trial failed.
struct Trial {
  double time, loss, slope;
};

/// Whether the loss at `trial` falls about as fast as at the `start`, or faster.
bool falls_steeply(const Trial& trial, const Trial& start);

/// Looks for a time at which the loss has fallen enough, beginning at `first_time`. A change of the
/// loss within `rounding` says nothing, so there the slope decides. What it finds is always the
/// last trial that it made.
std::optional<Trial> search_line(const std::function<Trial(double time)>& try_at,
                                 const Trial& start, double first_time, double rounding,
                                 int64_t most_trials);

} // namespace liestack::detail
