#include "io/export/region.h"

namespace liestack::detail {

void bisect(int64_t& good, int64_t& bad, int64_t step, const std::function<bool(int64_t)>& holds) {
  while (std::abs(bad - good) > step) {
    const int64_t middle = good + ((bad - good) / step / 2 * step);
    (holds(middle) ? good : bad) = middle;
  }
}

std::vector<size_t> Region::exclude(Point point, const std::function<bool(const Point&)>& holds) {
  const Point example = point_of(&Axis::example);
  std::vector<size_t> culprits;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Point nearer = with_size(point, i, example[i]);
    if (nearer == point) {
      continue;
    }
    if (nearer == example || holds(nearer)) {
      culprits.push_back(i);
    } else {
      point = nearer;
    }
  }
  TORCH_CHECK(!culprits.empty(), "two runs of the module on the example differ: it keeps a state "
                                 "between calls. Nothing was written");
  const size_t furthest =
      std::ranges::max(culprits, {}, [&](size_t i) { return std::abs(point[i] - example[i]); });
  Axis& axis = axes[furthest];
  int64_t good = axis.example;
  int64_t bad = point[furthest];
  bisect(good, bad, axis.step,
         [&](int64_t size) { return holds(with_size(point, furthest, size)); });
  if (bad > axis.example) {
    axis.limit = axis.most = good;
  } else {
    axis.least = good;
  }
  return culprits;
}

} // namespace liestack::detail
