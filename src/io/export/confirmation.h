#pragma once

#include "io/export/pattern.h"
#include "io/export/prober.h"

namespace liestack::detail {

/// Checks a pattern, without changing it, at points that it was not fitted to.
class Confirmation {
 public:
  Confirmation(const Pattern& pattern, const Prober& prober, Region& region)
      : pattern_(pattern), prober_(prober), region_(region) {}

  /// Whether the pattern held at all of them. If not, the region has been narrowed.
  bool run();

  /// For axes on which the pattern fails between sizes at which it holds, so that no size says
  /// anything about the next. They keep as many sizes as can all be checked.
  void distrust(const std::vector<size_t>& indices);

  [[nodiscard]] bool distrusts_any() const { return !distrusted_.empty(); }

 private:
  [[nodiscard]] bool holds(const Point& point) const;
  [[nodiscard]] int64_t effort() const;
  [[nodiscard]] std::set<Rounding> roundings_on(size_t index) const;
  [[nodiscard]] int64_t steps_to_check(const Rounding& rounding) const;
  void end_axes_with_checked_steps();
  [[nodiscard]] std::vector<Point> corners_and_small_parts() const;
  [[nodiscard]] std::vector<Point> affordable(std::vector<Point> points) const;
  [[nodiscard]] std::vector<Point> samples() const;

  const Pattern& pattern_;
  const Prober& prober_;
  Region& region_;
  std::set<std::vector<size_t>> distrusted_;
};

} // namespace liestack::detail
