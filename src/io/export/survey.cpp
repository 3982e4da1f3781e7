#include "io/export/survey.h"

#include "io/export/value_checks.h"

#include <random>
#include <set>

namespace liestack::detail {
namespace {

// Every size is tried up to this many steps from the example and from the least.
constexpr int64_t kDenseSteps = 16;
constexpr int64_t kLargestSize = 1 << 16;
constexpr double kMostEntries = 1 << 24;

// Enough to reach a table of positions, and to run all of a small module.
constexpr int64_t kFewOperations = 40;

/// A size for each axis.
using Point = std::vector<int64_t>;

/// A line of points, by a number that goes in steps.
struct Path {
  std::function<Point(int64_t)> at;
  int64_t start, step;
};

// Powers of two, and odd sizes between those.
std::vector<int64_t> far_sizes() {
  std::vector<int64_t> sizes;
  for (int64_t power = kDenseSteps; power <= kLargestSize; power *= 2) {
    sizes.insert(sizes.end(), {power, (3 * power / 2) + 1});
  }
  return sizes;
}

// The size at or next to `size`, towards the example's, that the steps of `axis` reach.
int64_t in_step(const Axis& axis, int64_t size) {
  return size + ((axis.example - size) % axis.step);
}

std::set<int64_t> ladder_of(const Axis& axis) {
  std::vector<int64_t> sizes = far_sizes();
  for (int64_t k = 0; k <= kDenseSteps; ++k) {
    sizes.insert(sizes.end(), {axis.example + (k * axis.step), axis.example - (k * axis.step),
                               axis.least + (k * axis.step)});
  }
  sizes.push_back(axis.most == INT64_MAX ? axis.example : axis.most);
  std::set<int64_t> ladder;
  for (const int64_t size : sizes) {
    if (axis.allows(in_step(axis, size))) {
      ladder.insert(in_step(axis, size));
    }
  }
  return ladder;
}

// Whether a run that was stopped began as the `whole` one did, up to what C++ may skip.
bool begins_alike(const Probe& stopped, const Probe& whole) {
  auto next = whole.operations.begin();
  return std::ranges::all_of(stopped.operations, [&](c10::Symbol operation) {
    while (next != whole.operations.end() && *next != operation &&
           (*next == c10::aten::slice || *next == c10::aten::contiguous)) {
      ++next;
    }
    if (next == whole.operations.end()) {
      return false;
    }
    return *next++ == operation;
  });
}

class Surveyor {
 public:
  Surveyor(Subject& subject, std::vector<Axis> axes, bool shapes_follow_values)
      : subject_(subject), shapes_follow_values_(shapes_follow_values), axes_(std::move(axes)),
        pattern_(subject.probe(subject.inputs().shape()).graph) {
    for (const Axis& axis : axes_) {
      example_.push_back(axis.example);
    }
  }

  Survey run() && {
    admit(example_);
    // What was learnt outside the final bounds must not bend the formulas, so narrowing restarts.
    for (const Pattern start = pattern_; !walk_all(); pattern_ = start) {
    }
    std::vector<Shape> safe_shapes{shape_at(example_)};
    std::vector<Point> points = joint_points();
    points.resize(std::min<size_t>(points.size(), 4));
    for (const Point& point : points) {
      safe_shapes.push_back(shape_at(point));
    }
    return {std::move(pattern_), std::move(axes_), std::move(sum_limits_), std::move(safe_shapes)};
  }

 private:
  [[nodiscard]] Shape shape_at(const Point& point) const {
    Shape shape = subject_.inputs().shape();
    for (size_t i = 0; i < axes_.size(); ++i) {
      shape = axes_[i].resized(std::move(shape), point[i]);
    }
    return shape;
  }

  const Probe& probe(const Point& point, int64_t operation_limit = INT64_MAX) {
    static const Probe impossible;
    const Shape shape = shape_at(point);
    return std::ranges::any_of(shape, [](int64_t size) { return size < 0; })
               ? impossible
               : subject_.probe(shape, Values::Given, operation_limit);
  }

  bool admit(const Point& point) {
    const Graph graph = probe(point).graph;
    return graph && pattern_.admit(graph) &&
           (!shapes_follow_values_ || admit_other_values(pattern_, subject_, shape_at(point)));
  }

  // Whether all held. If not, an axis has been narrowed.
  bool walk_all() {
    Point generic = example_; // No size of 1 and none at a limit, so C++ skips no operation.
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      for (const int64_t size : {axis.example - axis.step, axis.example + axis.step}) {
        Point point = generic;
        point[i] = size;
        const Graph graph = size > 1 && axis.allows(size) ? probe(point).graph : nullptr;
        if (graph && !align(probe(generic).graph, graph) && admit(point)) {
          generic = point;
        }
      }
    }
    for (size_t i = 0; i < axes_.size(); ++i) {
      if (!walk_along(i)) {
        return false;
      }
    }
    find_sum_limits();
    for (const Point& point : joint_points()) {
      if (!admit(point)) {
        exclude(point);
        return false;
      }
    }
    std::vector<size_t> all;
    for (size_t i = 0; i < axes_.size(); all.push_back(i++)) {
      if (!std::ranges::all_of(all, [&](size_t earlier) { return walk_across({earlier, i}); })) {
        return false;
      }
    }
    return all.size() <= 2 || walk_across(all);
  }

  [[nodiscard]] bool is_within_sums(const Point& point) const {
    return std::ranges::all_of(sum_limits_, [&](const SumLimit& limit) {
      return point[limit.first] + point[limit.second] <= limit.most;
    });
  }

  // Two axes that each end where their sum has one value are bounded by that sum, not each alone.
  void find_sum_limits() {
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (size_t j = 0; j < i && sum_limits_.empty(); ++j) {
        Axis& a = axes_[i];
        Axis& b = axes_[j];
        if (a.most == INT64_MAX || b.most == INT64_MAX || a.step != 1 || b.step != 1 ||
            a.most + b.example != b.most + a.example) {
          continue;
        }
        const int64_t sum = a.most + b.example;
        const auto holds = [&](int64_t size, int64_t total) {
          Point point = example_;
          point[i] = size;
          point[j] = total - size;
          const Probe& result = probe(point, kFewOperations);
          return result.stopped || (result.graph && pattern_.predicts(result.graph));
        };
        const int64_t middle = (a.least + sum - b.least) / 2;
        if (holds(a.least, sum) && holds(sum - b.least, sum) && holds(middle, sum) &&
            !holds(middle, sum + 1)) {
          sum_limits_.push_back({j, i, sum});
          a.most = sum - b.least;
          b.most = sum - a.least;
        }
      }
    }
  }

  bool walk_along(size_t index) {
    const Axis& axis = axes_[index];
    const Path path{[&](int64_t size) {
                      Point point = example_;
                      point[index] = size;
                      return point;
                    },
                    axis.example, axis.step};
    const std::set<int64_t> ladder = ladder_of(axis);
    const auto home = ladder.find(axis.example);
    std::optional<int64_t> bad =
        first_failure(path, {std::make_reverse_iterator(home), ladder.rend()});
    bad = bad ? bad : first_failure(path, {std::next(home), ladder.end()});
    if (bad) {
      narrow(index, *bad);
    }
    return !bad;
  }

  // Grows several axes at once, for a branch on their product or on the least of them.
  bool walk_across(const std::vector<size_t>& indices) {
    const Path path{[&](int64_t size) {
                      Point point = example_;
                      for (const size_t i : indices) {
                        point[i] =
                            std::clamp(in_step(axes_[i], size), axes_[i].example, axes_[i].most);
                      }
                      return point;
                    },
                    0, 1};
    const std::optional<int64_t> bad = first_failure(path, far_sizes());
    for (size_t i = 0; bad && i < indices.size(); ++i) {
      axes_[indices[i]].most = path.at(*bad - 1)[indices[i]];
    }
    return !bad;
  }

  // Goes through `places`, away from the start, and bisects to where the pattern ends. Where a
  // whole run would take long it runs only the start, which still finds such limits as the end of a
  // table.
  std::optional<int64_t> first_failure(const Path& path, const std::vector<int64_t>& places) {
    int64_t operation_limit = INT64_MAX;
    const Probe* last_whole = &probe(example_);
    const auto is_predicted = [&](int64_t place) {
      if (!is_within_sums(path.at(place))) {
        return true;
      }
      const Probe& result = probe(path.at(place), operation_limit);
      return result.stopped ? begins_alike(result, *last_whole)
                            : result.graph && pattern_.predicts(result.graph);
    };
    int64_t good = path.start;
    for (const int64_t place : places) {
      const bool is_far = place > path.start + (2 * path.step) && path.at(place) != example_;
      if (!is_within_sums(path.at(place)) ||
          (is_far && (operation_limit == 0 ||
                      subject_.inputs().entries(shape_at(path.at(place))) > kMostEntries))) {
        break;
      }
      // A formula that changes must be seen at the very size where it does.
      for (int changes = 0; !is_predicted(place); ++changes) {
        int64_t bad = place;
        while (std::abs(bad - good) > path.step) {
          const int64_t middle = good + ((bad - good) / path.step / 2 * path.step);
          (is_predicted(middle) ? good : bad) = middle;
        }
        if (changes == kDenseSteps || !probe(path.at(bad), operation_limit).graph ||
            !admit(path.at(bad))) {
          return bad;
        }
        good = bad;
      }
      const Probe& result = probe(path.at(place), operation_limit);
      if (result.graph) {
        pattern_.admit(result.graph); // As a sample for later formulas.
        last_whole = &result;
      }
      if (place > path.start + path.step) {
        operation_limit =
            std::min(operation_limit, result.affordable_operations.value_or(INT64_MAX));
      }
      good = place;
    }
    return std::nullopt;
  }

  // Small points at which several axes leave the example: corners, equal sizes, and random ones.
  [[nodiscard]] std::vector<Point> joint_points() const {
    constexpr int kRandomPoints = 12;
    std::vector<Point> points;
    std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): an export must repeat.
    // Many axes multiply, so each then grows less.
    const int64_t reach = axes_.size() <= 3 ? 4 : axes_.size() <= 6 ? 2 : 1;
    const size_t corners = size_t{1} << std::min<size_t>(axes_.size(), 4);
    for (size_t number = 0; number < corners + kRandomPoints && !axes_.empty(); ++number) {
      Point& point = points.emplace_back();
      for (const Axis& axis : axes_) {
        const int64_t top = std::min(axis.most, axis.example + (reach * axis.step));
        const int64_t steps = (top - axis.least) / axis.step;
        const bool is_high = ((number >> (point.size() % 4)) & 1U) != 0;
        const auto drawn = static_cast<int64_t>(random() % (steps + 1));
        point.push_back(axis.least + (axis.step * (number >= corners ? drawn
                                                   : is_high         ? steps
                                                                     : 0)));
      }
    }
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        for (const int64_t size :
             {std::min(example_[i], example_[j]), std::max(axes_[i].least, axes_[j].least)}) {
          if (axes_[i].allows(size) && axes_[j].allows(size)) {
            Point& point = points.emplace_back(example_);
            point[i] = point[j] = size;
          }
        }
      }
    }
    std::erase_if(points, [&](const Point& point) { return !is_within_sums(point); });
    return points;
  }

  // Narrows the axis that is furthest out among those that make `point` fail.
  void exclude(Point point) {
    size_t furthest = 0;
    for (size_t i = 0; i < axes_.size(); ++i) {
      Point nearer = point;
      nearer[i] = example_[i];
      if (nearer != example_ && !admit(nearer)) {
        point = nearer;
      }
      if (std::abs(point[i] - example_[i]) > std::abs(point[furthest] - example_[furthest])) {
        furthest = i;
      }
    }
    narrow(furthest, point[furthest]);
  }

  void narrow(size_t index, int64_t bad_size) {
    Axis& axis = axes_[index];
    TORCH_INTERNAL_ASSERT(bad_size != axis.example);
    if (bad_size > axis.example) {
      axis.most = bad_size - axis.step;
    } else {
      axis.least = bad_size + axis.step;
    }
  }

  Subject& subject_;
  bool shapes_follow_values_;
  std::vector<Axis> axes_;
  std::vector<SumLimit> sum_limits_;
  Point example_;
  Pattern pattern_;
};

} // namespace

Survey survey(Subject& subject, std::vector<Axis> axes, bool shapes_follow_values) {
  return Surveyor(subject, std::move(axes), shapes_follow_values).run();
}

} // namespace liestack::detail
