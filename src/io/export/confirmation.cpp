#include "io/export/confirmation.h"

#include "io/export/points.h"

#include <bit>
#include <cmath>

namespace liestack::detail {
namespace {

// Multiples of the effort: how many points can all be checked, and how many steps of a rounding.
constexpr int64_t kPointsPerEffort = 10;
constexpr int64_t kStepsPerEffort = 5;

constexpr double kFewEntries = 0x1p20;

// Only a power of two divides exactly in floating point. By any other number, the module may round
// otherwise at a few steps that nothing foretells, as int(t / 1.1) does at 33.
bool is_exact(const Rounding& rounding) {
  return std::has_single_bit(static_cast<uint64_t>(rounding.divisor));
}

} // namespace

bool Confirmation::run() {
  end_axes_with_checked_steps();
  const auto is_held = [&](const Point& point) { return holds(point); };
  std::vector<Point> points = corners_and_small_parts();
  if (const auto bad = std::ranges::find_if_not(points, is_held); bad != points.end()) {
    region_.exclude(*bad, is_held);
    return false;
  }
  points = samples();
  if (const auto bad = std::ranges::find_if_not(points, is_held); bad != points.end()) {
    distrust(region_.exclude(*bad, is_held));
    return false;
  }
  return true;
}

void Confirmation::distrust(const std::vector<size_t>& indices) {
  const double sizes = std::pow(static_cast<double>(kPointsPerEffort * effort()),
                                1 / static_cast<double>(indices.size()));
  for (const size_t i : indices) {
    Axis& axis = region_.axes[i];
    axis.narrow_to(static_cast<int64_t>(sizes) - 1);
    axis.limit = axis.most;
  }
  distrusted_.insert(indices);
}

bool Confirmation::holds(const Point& point) const {
  return pattern_.predicts(prober_.look(point).graph);
}

// How many checks of a kind to make: the cheaper they are, the more.
int64_t Confirmation::effort() const {
  constexpr int64_t kOperations = 1024;
  constexpr double kWork = 0x1p25;
  const Probe& example = prober_.example();
  const int64_t rehearsals =
      std::clamp<int64_t>(kOperations / (std::ssize(example.operations) + 4), 16, 96);
  const int64_t runs = std::llround(kWork / (example.work + 1));
  return prober_.can_rehearse ? rehearsals : std::clamp<int64_t>(runs, 2, rehearsals / 2);
}

std::set<Rounding> Confirmation::roundings_on(size_t index) const {
  const Axis& axis = region_.axes[index];
  if (axis.least == axis.most) {
    return {};
  }
  // The fit has run the module at each neighbour of the example that is within the sums.
  Point next = with_size(region_.point_of(&Axis::example), index, axis.example + axis.step);
  if (!axis.allows(next[index]) || !region_.is_within_sums(next)) {
    next[index] = axis.example - axis.step;
  }
  return pattern_.roundings(prober_.example().graph, prober_.look(next, /*for_real=*/true).graph);
}

int64_t Confirmation::steps_to_check(const Rounding& rounding) const {
  return is_exact(rounding) || !prober_.can_rehearse ? effort() : kStepsPerEffort * effort();
}

void Confirmation::end_axes_with_checked_steps() {
  for (size_t i = 0; i < region_.axes.size(); ++i) {
    Axis& axis = region_.axes[i];
    for (const Rounding& rounding : roundings_on(i)) {
      if (!is_exact(rounding)) {
        axis.narrow_to(steps_to_check(rounding) *
                       std::max<int64_t>(rounding.divisor / axis.step, 1));
      }
    }
  }
}

// The corners, and every point on one or two axes that have few.
std::vector<Point> Confirmation::corners_and_small_parts() const {
  std::set<std::vector<size_t>> parts = distrusted_;
  for (size_t i = 0; i < region_.axes.size(); ++i) {
    parts.insert({i});
    for (size_t j = 0; j < i; ++j) {
      parts.insert({j, i});
    }
  }
  std::vector<Point> points = corners_of(region_);
  for (const std::vector<size_t>& indices : parts) {
    if (count_points(region_, indices) <= static_cast<double>(kPointsPerEffort * effort())) {
      std::ranges::copy(all_points(region_, indices), std::back_inserter(points));
    }
  }
  return points;
}

// Real runs cost more at large sizes, so the largest are left out. The corners have been there.
std::vector<Point> Confirmation::affordable(std::vector<Point> points) const {
  if (prober_.can_rehearse) {
    return points;
  }
  const auto entries = [&](const Point& point) {
    return prober_.subject.inputs().entries(region_.shape_at(point));
  };
  double left = std::max(kFewEntries, entries(region_.point_of(&Axis::most)));
  std::ranges::stable_sort(points, {}, entries);
  std::erase_if(points, [&](const Point& point) { return (left -= entries(point)) < 0; });
  return points;
}

std::vector<Point> Confirmation::samples() const {
  const Point example = region_.point_of(&Axis::example);
  std::vector<Point> steps;
  std::vector<Point> spots;
  for (size_t i = 0; i < region_.axes.size(); ++i) {
    const auto add = [&](const std::set<int64_t>& sizes, std::vector<Point>& points) {
      for (const int64_t size : sizes) {
        points.push_back(with_size(example, i, size));
      }
    };
    for (const Rounding& rounding : roundings_on(i)) {
      add(sizes_at_steps(region_.axes[i], rounding, steps_to_check(rounding)), steps);
    }
    add(spot_sizes(region_.axes[i], effort()), spots);
    // A minimum of several sizes may show its other side only while the other axes are small.
    const Point lowest = region_.point_of(&Axis::least);
    if (with_size(lowest, i, example[i]) != example) {
      for (const int64_t size : ladder_of(region_.axes[i])) {
        spots.push_back(with_size(lowest, i, size));
      }
    }
  }
  std::ranges::copy(spot_points(region_, effort() / 2), std::back_inserter(spots));
  std::vector<Point> points = affordable(std::move(spots));
  points.insert(points.end(), steps.begin(), steps.end());
  std::erase_if(points, [&](const Point& point) { return !region_.is_within_sums(point); });
  return points;
}

} // namespace liestack::detail
