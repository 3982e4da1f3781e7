#include "io/export/survey.h"

#include "io/export/confirmation.h"
#include "io/export/points.h"
#include "io/export/value_checks.h"

namespace liestack::detail {
namespace {

/// A walk runs the module for real until a run passes this work, or its inputs would pass this
/// size.
struct Budget {
  double work, entries;
};

// A few milliseconds if it can go on in rehearsals, and some tens if it must end there.
constexpr Budget kBeforeRehearsals{0x1p26, 0x1p12};
constexpr Budget kWithoutRehearsals{0x1p31, 0x1p23};

/// A line of points, by a number that goes in steps.
struct Path {
  std::function<Point(int64_t)> at;
  int64_t start, step;
};

/// The last place on a path at which the pattern held.
struct End {
  int64_t good;

  /// Whether it was seen to fail at the next. If not, the checks ended.
  bool fails_next;
};

// Whether two traces of one shape, of which one may lack a `contiguous`, have the same sizes.
bool have_same_sizes(const Graph& first, const Graph& second) {
  const Graph& fuller = align(first, second) ? first : second;
  const std::optional<Reading> one = align(fuller, first);
  const std::optional<Reading> other = align(fuller, second);
  return one && other && one->sizes == other->sizes;
}

class Surveyor {
 public:
  Surveyor(Subject& subject, std::vector<Axis> axes, bool shapes_follow_values)
      : subject_(subject), shapes_follow_values_(shapes_follow_values),
        region_{subject.inputs().shape(), std::move(axes), {}},
        example_(region_.point_of(&Axis::example)), pattern_(prober_.example().graph) {}

  Survey run() && {
    admit(example_);
    const Graph rehearsed = subject_.rehearse(region_.example_shape).graph;
    prober_.can_rehearse = rehearsed && !shapes_follow_values_ &&
                           have_same_sizes(prober_.example().graph, rehearsed) &&
                           pattern_.admit(rehearsed);
    // What was learnt outside the final bounds must not bend the formulas, so narrowing restarts.
    for (const Pattern start = pattern_; !fit() || !confirmation_.run(); pattern_ = start) {
    }
    std::vector<Shape> safe_shapes{region_.example_shape};
    std::vector<Point> points = joint_points(region_);
    points.resize(std::min<size_t>(points.size(), axes_.empty() ? 0 : 4));
    for (const Point& point : points) {
      safe_shapes.push_back(region_.shape_at(point));
    }
    return {std::move(pattern_), std::move(region_), std::move(safe_shapes)};
  }

 private:
  bool holds(const Point& point) { return pattern_.predicts(prober_.look(point).graph); }

  bool admit(const Point& point, bool for_real = true) {
    const Graph graph = prober_.look(point, for_real).graph;
    return graph && pattern_.admit(graph) &&
           (!shapes_follow_values_ ||
            admit_other_values(pattern_, subject_, region_.shape_at(point)));
  }

  // Fits the formulas. This and the steps below return whether all held. If not, an axis has been
  // narrowed.
  bool fit() {
    Point generic = example_; // No size of 1 and none at a limit, so C++ skips no operation.
    for (size_t i = 0; i < axes_.size(); ++i) {
      const Axis& axis = axes_[i];
      for (const int64_t size : {axis.example - axis.step, axis.example + axis.step}) {
        const Point point = with_size(generic, i, size);
        const Graph graph =
            size > 1 && axis.allows(size) ? prober_.look(point, true).graph : nullptr;
        if (graph && !align(prober_.look(generic, true).graph, graph) && admit(point)) {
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
    for (const Point& point : joint_points(region_)) {
      if (!admit(point)) {
        exclude_small(point);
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

  // Two axes that each end where their sum has one value are bounded by that sum, not each alone.
  void find_sum_limits() {
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (size_t j = 0; j < i && region_.sum_limits.empty(); ++j) {
        Axis& a = axes_[i];
        Axis& b = axes_[j];
        if (a.most != a.limit || b.most != b.limit || a.step != 1 || b.step != 1 ||
            a.most + b.example != b.most + a.example || confirmation_.distrusts_any()) {
          continue;
        }
        const int64_t sum = a.most + b.example;
        const auto holds_at = [&](int64_t size, int64_t total) {
          return holds(with_size(with_size(example_, i, size), j, total - size));
        };
        const int64_t middle = (a.least + sum - b.least) / 2;
        if (holds_at(a.least, sum) && holds_at(sum - b.least, sum) && holds_at(middle, sum) &&
            !holds_at(middle, sum + 1)) {
          region_.sum_limits.push_back({j, i, sum});
          a.limit = a.most = sum - b.least;
          b.limit = b.most = sum - a.least;
        }
      }
    }
  }

  bool walk_along(size_t index) {
    Axis& axis = axes_[index];
    const Path path{[&](int64_t size) { return with_size(example_, index, size); }, axis.example,
                    axis.step};
    const std::set<int64_t> ladder = ladder_of(axis);
    const auto home = ladder.find(axis.example);
    if (const auto end = walk(path, {std::make_reverse_iterator(home), ladder.rend()})) {
      axis.least = end->good;
      return false;
    }
    const std::optional<End> end = walk(path, {std::next(home), ladder.end()});
    if (!end) {
      return true;
    }
    axis.most = end->good;
    if (!end->fails_next) {
      return true;
    }
    axis.limit = end->good;
    // If it holds again further on, it may also have failed at a size that the ladder skipped.
    const bool has_gaps = end->good > axis.example + (kDenseSteps * axis.step);
    if (has_gaps && holds(path.at(end->good + (2 * axis.step)))) {
      confirmation_.distrust({index});
    }
    return false;
  }

  // Grows several axes at once, for a branch on their product or on the least of them.
  bool walk_across(const std::vector<size_t>& indices) {
    const Point start = joint_top(region_);
    const Path path{[&](int64_t size) {
                      Point point = example_;
                      for (const size_t i : indices) {
                        point[i] = std::clamp(axes_[i].in_step(size), start[i], axes_[i].most);
                      }
                      return point;
                    },
                    0, 1};
    int64_t most = 0;
    for (const size_t i : indices) {
      most = std::max(most, axes_[i].most + axes_[i].step - 1);
    }
    const std::optional<End> end = walk(path, far_sizes(most));
    if (!end) {
      return true;
    }
    const Point last = path.at(end->good);
    if (end->fails_next && end->good == 0) { // Already at the start, which is small.
      exclude_small(path.at(1));
      return false;
    }
    for (const size_t i : indices) {
      if (end->fails_next && last[i] < axes_[i].most) {
        axes_[i].limit = last[i];
      }
      axes_[i].most = last[i];
    }
    return !end->fails_next;
  }

  // Goes through `places`, away from the start, and bisects to where the pattern ends.
  std::optional<End> walk(const Path& path, const std::vector<int64_t>& places) {
    const Budget budget = prober_.can_rehearse ? kBeforeRehearsals : kWithoutRehearsals;
    bool for_real = true;
    const auto is_predicted = [&](int64_t place) {
      return !region_.is_within_sums(path.at(place)) ||
             pattern_.predicts(prober_.look(path.at(place), for_real).graph);
    };
    int64_t good = path.start;
    double last_work = prober_.example().work;
    for (const int64_t place : places) {
      const Point point = path.at(place);
      if (!region_.is_within_sums(point)) {
        break;
      }
      const bool is_costly = last_work > budget.work ||
                             subject_.inputs().entries(region_.shape_at(point)) > budget.entries;
      for_real = for_real && (!is_costly || is_near(point));
      if (prober_.look(point, for_real).outcome == Probe::Outcome::Unchecked) {
        return End{good, false};
      }
      // A formula that changes must be seen at the very size where it does.
      for (int changes = 0; !is_predicted(place); ++changes) {
        int64_t bad = place;
        bisect(good, bad, path.step, is_predicted);
        if (changes == kDenseSteps || !admit(path.at(bad), for_real)) {
          return End{good, true};
        }
        good = bad;
      }
      const Probe& predicted = prober_.look(point, for_real);
      pattern_.admit(predicted.graph); // As a sample for later formulas.
      last_work = predicted.work;
      good = place;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_near(const Point& point) const {
    return std::ranges::equal(point, joint_top(region_), std::less_equal());
  }

  void exclude_small(const Point& point) {
    region_.exclude(point, [&](const Point& each) { return admit(each); });
  }

  Subject& subject_;
  bool shapes_follow_values_;
  Region region_;
  std::vector<Axis>& axes_ = region_.axes;
  Prober prober_{subject_, region_};
  Point example_;
  Pattern pattern_;
  Confirmation confirmation_{pattern_, prober_, region_};
};

} // namespace

Survey survey(Subject& subject, std::vector<Axis> axes, bool shapes_follow_values) {
  return Surveyor(subject, std::move(axes), shapes_follow_values).run();
}

} // namespace liestack::detail
