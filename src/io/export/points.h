#pragma once

#include "io/export/pattern.h"
#include "io/export/region.h"

/// Where a survey looks. Random choices are seeded, so that an export repeats.
namespace liestack::detail {

/// Formulas are fitted to every size up to this many steps from the example and from the least.
constexpr int64_t kDenseSteps = 16;

/// Powers of two, and odd sizes between those, up to `most`, which is the last.
std::vector<int64_t> far_sizes(int64_t most);

/// The sizes of `axis` that formulas are fitted to: the dense ones, the far ones and its ends.
std::set<int64_t> ladder_of(const Axis& axis);

/// The largest of the `joint_points`.
Point joint_top(const Region& region);

/// Small points at which several axes leave the example: corners, equal sizes, and random ones.
std::vector<Point> joint_points(const Region& region);

/// Each axis at its least or its most. With many axes, only some of those.
std::vector<Point> corners_of(const Region& region);

/// Sizes of `axis` to check formulas at: `count` in a row past the dense ones, half as many random
/// ones, the last before a limit, and powers of ten.
std::set<int64_t> spot_sizes(const Axis& axis, int64_t count);

/// The sizes of `axis` on both sides of the first `count` steps of `rounding`, as seen from the
/// example, and of the last few. If a share differs from the formula at all, it does at some step.
std::set<int64_t> sizes_at_steps(const Axis& axis, const Rounding& rounding, int64_t count);

/// `count` random points, from all over the region, sums aside. None if it has one axis.
std::vector<Point> spot_points(const Region& region, int64_t count);

/// How many `all_points` there are, sums aside.
double count_points(const Region& region, const std::vector<size_t>& indices);

/// Every point that differs from the example only on the axes at `indices`, the nearest first.
std::vector<Point> all_points(const Region& region, const std::vector<size_t>& indices);

} // namespace liestack::detail
