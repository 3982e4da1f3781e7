#include "io/export/points.h"

#include <bit>
#include <cmath>
#include <random>

namespace liestack::detail {
namespace {

// Not by std's distributions, which differ between libraries.
class Dice {
 public:
  int64_t up_to(int64_t most) { return static_cast<int64_t>(engine_() % (most + 1)); }

  // Each doubling is as likely as any other.
  int64_t of_any_scale(int64_t most) {
    const auto bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(most)));
    const int64_t top = most >> up_to(std::max<int64_t>(bits - 1, 0));
    return top - up_to((top + 1) / 2);
  }

  // Of any scale, or else with all sizes equally likely.
  int64_t size_of(const Axis& axis, bool any_scale) {
    const int64_t steps = (axis.most - axis.least) / axis.step;
    return axis.least + (axis.step * (any_scale ? of_any_scale(steps) : up_to(steps)));
  }

 private:
  std::mt19937_64 engine_{0}; // NOLINT(bugprone-random-generator-seed): an export must repeat.
};

std::set<int64_t> allowed_sizes(const Axis& axis, const std::vector<int64_t>& sizes) {
  std::set<int64_t> allowed;
  for (const int64_t size : sizes) {
    if (axis.allows(axis.in_step(size))) {
      allowed.insert(axis.in_step(size));
    }
  }
  return allowed;
}

std::vector<Point> within_sums(const Region& region, std::vector<Point> points) {
  std::erase_if(points, [&](const Point& point) { return !region.is_within_sums(point); });
  return points;
}

std::vector<Point> corners_between(const Point& low, const Point& high) {
  constexpr size_t kFreeAxes = 4;
  std::vector<Point> points(size_t{1} << std::min(low.size(), kFreeAxes), low);
  for (size_t number = 0; number < points.size(); ++number) {
    for (size_t i = 0; i < low.size(); ++i) {
      if (((number >> (i % kFreeAxes)) & 1U) != 0) {
        points[number][i] = high[i];
      }
    }
  }
  return points;
}

} // namespace

std::vector<int64_t> far_sizes(int64_t most) {
  std::vector<int64_t> sizes;
  for (int64_t power = kDenseSteps; power < most; power *= 2) {
    sizes.insert(sizes.end(), {power, (3 * power / 2) + 1});
  }
  std::erase_if(sizes, [&](int64_t size) { return size >= most; });
  sizes.push_back(most);
  return sizes;
}

std::set<int64_t> ladder_of(const Axis& axis) {
  std::vector<int64_t> sizes = far_sizes(axis.most);
  for (int64_t k = 0; k <= kDenseSteps; ++k) {
    sizes.insert(sizes.end(), {axis.example + (k * axis.step), axis.example - (k * axis.step),
                               axis.least + (k * axis.step)});
  }
  return allowed_sizes(axis, sizes);
}

Point joint_top(const Region& region) {
  // Many axes multiply, so each then grows less.
  const int64_t reach = region.axes.size() <= 3 ? 4 : region.axes.size() <= 6 ? 2 : 1;
  Point top;
  for (const Axis& axis : region.axes) {
    top.push_back(std::min(axis.most, axis.example + (reach * axis.step)));
  }
  return top;
}

std::vector<Point> joint_points(const Region& region) {
  constexpr int kRandomPoints = 12;
  const std::vector<Axis>& axes = region.axes;
  const Point example = region.point_of(&Axis::example);
  const Point top = joint_top(region);
  std::vector<Point> points = corners_between(region.point_of(&Axis::least), top);
  Dice dice;
  for (int number = 0; number < kRandomPoints; ++number) {
    Point& point = points.emplace_back();
    for (const Axis& axis : axes) {
      const int64_t steps = (top[point.size()] - axis.least) / axis.step;
      point.push_back(axis.least + (axis.step * dice.up_to(steps)));
    }
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      for (const int64_t size :
           {std::min(example[i], example[j]), std::max(axes[i].least, axes[j].least)}) {
        if (axes[i].allows(size) && axes[j].allows(size)) {
          Point& point = points.emplace_back(example);
          point[i] = point[j] = size;
        }
      }
    }
  }
  return within_sums(region, std::move(points));
}

std::vector<Point> corners_of(const Region& region) {
  return within_sums(region,
                     corners_between(region.point_of(&Axis::least), region.point_of(&Axis::most)));
}

std::set<int64_t> spot_sizes(const Axis& axis, int64_t count) {
  std::vector<int64_t> sizes;
  for (int64_t k = 1; k <= count; ++k) {
    sizes.push_back(axis.example + ((kDenseSteps + k) * axis.step));
  }
  Dice dice;
  for (int64_t k = 1; k <= count / 4; ++k) {
    sizes.insert(sizes.end(), {dice.size_of(axis, true), dice.size_of(axis, false)});
    if (axis.most == axis.limit) { // Bisection has found an end, but perhaps not the first.
      sizes.push_back(axis.most - (k * axis.step));
    }
  }
  for (int64_t power = 100; power <= axis.most; power *= 10) {
    sizes.push_back(power);
  }
  return allowed_sizes(axis, sizes);
}

std::set<int64_t> sizes_at_steps(const Axis& axis, const Rounding& rounding, int64_t count) {
  constexpr int64_t kLastSteps = 3;
  const int64_t period = std::max(rounding.divisor, axis.step);
  std::vector<int64_t> sizes;
  const auto add_steps = [&](int64_t from, int64_t steps) {
    const int64_t past_step = (from - axis.example + rounding.offset) % rounding.divisor;
    int64_t size = from - ((past_step + rounding.divisor) % rounding.divisor);
    for (; steps >= 0; --steps, size += period) {
      sizes.insert(sizes.end(), {size - axis.step, size - 1, size, size + axis.step - 1});
    }
  };
  add_steps(axis.least, count);
  add_steps(axis.most - (kLastSteps * period), kLastSteps);
  return allowed_sizes(axis, sizes);
}

std::vector<Point> spot_points(const Region& region, int64_t count) {
  std::vector<Point> points(region.axes.size() > 1 ? count : 0);
  Dice dice;
  for (size_t number = 0; number < points.size(); ++number) {
    for (const Axis& axis : region.axes) {
      points[number].push_back(dice.size_of(axis, /*any_scale=*/number % 2 == 0));
    }
  }
  return points;
}

double count_points(const Region& region, const std::vector<size_t>& indices) {
  double count = 1;
  for (const size_t i : indices) {
    const int64_t steps = (region.axes[i].most - region.axes[i].least) / region.axes[i].step;
    count *= static_cast<double>(steps + 1);
  }
  return count;
}

std::vector<Point> all_points(const Region& region, const std::vector<size_t>& indices) {
  const Point example = region.point_of(&Axis::example);
  std::vector<Point> points{example};
  for (const size_t i : indices) {
    const Axis& axis = region.axes[i];
    for (Point point : std::exchange(points, {})) {
      for (point[i] = axis.least; point[i] <= axis.most; point[i] += axis.step) {
        points.push_back(point);
      }
    }
  }
  std::ranges::stable_sort(points, {}, [&](const Point& point) {
    int64_t distance = 0;
    for (const size_t i : indices) {
      distance = std::max(distance, std::abs(point[i] - example[i]));
    }
    return distance;
  });
  return within_sums(region, std::move(points));
}

} // namespace liestack::detail
