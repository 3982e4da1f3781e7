#include "step/lbfgs/line_search.h"

#include <algorithm>
#include <cmath>

namespace liestack::detail {
namespace {

// Wolfe's constants: the share of the promised decrease to get, and of the slope to get rid of.
constexpr double kDecrease = 1e-4;
constexpr double kCurvature = 0.9;

// Where the slope would be zero if it were linear.
double secant(const Trial& a, const Trial& b) {
  return a.time - (a.slope * (b.time - a.time) / (b.slope - a.slope));
}

// The minimum of the cubic through both trials.
double cubic_minimum(const Trial& a, const Trial& b) {
  const double width = b.time - a.time;
  const double bend = a.slope + b.slope - (3 * (b.loss - a.loss) / width);
  const double root = std::sqrt((bend * bend) - (a.slope * b.slope));
  return b.time - (width * (b.slope + root - bend) / (b.slope - a.slope + (2 * root)));
}

double time_between(const Trial& near, const Trial& far, double rounding) {
  const double width = far.time - near.time;
  const double guess =
      std::abs(far.loss - near.loss) <= rounding ? secant(near, far) : cubic_minimum(near, far);
  if (std::isnan(guess)) {
    return near.time + (width / 4);
  }
  return std::clamp(guess, near.time + (width / (near.time == 0 ? 100 : 10)),
                    far.time - (width / 10));
}

// While the loss shows no sign of a minimum, the strides grow ever faster, so that one search can
// reach the end of any type's range.
double time_beyond(const Trial& start, const Trial& near, double first_time) {
  return near.slope > start.slope ? std::clamp(secant(start, near), 2 * near.time, 100 * near.time)
                                  : std::max(3.0, std::sqrt(near.time / first_time)) * near.time;
}

} // namespace

bool falls_steeply(const Trial& trial, const Trial& start) {
  return trial.slope < kCurvature * start.slope;
}

std::optional<Trial> search_line(const std::function<Trial(double time)>& try_at,
                                 const Trial& start, double first_time, double rounding,
                                 int64_t most_trials) {
  // The minimum lies beyond `near`, and before `far` once there is one.
  Trial near = start;
  std::optional<Trial> far;
  double time = first_time;
  for (int64_t left = most_trials - 1; start.slope < 0 && left >= 0; --left) {
    const Trial trial = try_at(time);
    const bool is_lower = trial.loss < start.loss - rounding &&
                          trial.loss <= start.loss + (kDecrease * time * start.slope) &&
                          trial.loss <= near.loss + rounding;
    const bool seems_lower =
        std::abs(trial.loss - start.loss) <= rounding && trial.slope <= -kCurvature * start.slope;
    const bool is_steep = falls_steeply(trial, start);
    if (is_steep ? is_lower && (far || left == 0) : is_lower || seems_lower) {
      return trial;
    }
    if (is_lower || seems_lower) {
      near = trial;
    } else {
      far = trial;
    }
    time = far ? time_between(near, *far, rounding) : time_beyond(start, near, first_time);
  }
  return std::nullopt;
}

} // namespace liestack::detail
