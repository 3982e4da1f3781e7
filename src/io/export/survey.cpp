#include "io/export/survey.h"

#include <random>
#include <set>

namespace liestack::detail {
namespace {

// Every size is tried up to this many steps from the example and from the least.
constexpr int64_t kDenseSteps = 16;
constexpr int64_t kLargestSize = 1 << 16;
constexpr double kMostEntries = 1 << 24;

/// A size for each axis.
using Point = std::vector<int64_t>;

// The sizes to try along `axis`. Far ones are powers of two, and odd sizes between those.
std::set<int64_t> ladder_of(const Axis& axis) {
  std::set<int64_t> sizes;
  const auto add = [&](int64_t size) {
    size += (axis.example - size) % axis.step;
    if (axis.allows(size)) {
      sizes.insert(size);
    }
  };
  for (int64_t k = 0; k <= kDenseSteps; ++k) {
    add(axis.example + (k * axis.step));
    add(axis.example - (k * axis.step));
    add(axis.least + (k * axis.step));
  }
  for (int64_t power = kDenseSteps; power <= kLargestSize; power *= 2) {
    add(power);
    add((3 * power / 2) + 1);
  }
  if (axis.most != INT64_MAX) {
    add(axis.most);
  }
  return sizes;
}

class Surveyor {
 public:
  Surveyor(Subject& subject, std::vector<Axis> axes, const Probe& audited)
      : subject_(subject), audited_(audited), axes_(std::move(axes)),
        pattern_(subject.probe(subject.inputs().shape()).graph) {
    for (const Axis& axis : axes_) {
      example_.push_back(axis.example);
    }
  }

  Survey run() && {
    check_example();
    // What was learnt outside the final bounds must not bend the formulas, so narrowing restarts.
    for (const Pattern start = pattern_; !walk_all(); pattern_ = start) {
    }
    std::vector<Shape> safe_shapes{shape_at(example_)};
    std::vector<Point> points = joint_points();
    points.resize(std::min<size_t>(points.size(), 4));
    for (const Point& point : points) {
      safe_shapes.push_back(shape_at(point));
    }
    return {std::move(pattern_), std::move(axes_), std::move(safe_shapes)};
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

  // Values that the module rejects prove nothing.
  bool admit_other_values(const Shape& shape) {
    return std::ranges::all_of(kOtherValues, [&](Values values) {
      const Graph graph = subject_.probe(shape, values).graph;
      return !graph || pattern_.admit(graph);
    });
  }

  void check_example() {
    const Shape& shape = subject_.inputs().shape();
    const auto& found = audited_.shapes_from_values;
    const auto first =
        std::ranges::find_if(found, [](const auto& each) { return !each.first.empty(); });
    TORCH_CHECK(pattern_.predicts(audited_.graph),
                "two runs of the module on the example differ in their operations or numbers: it "
                "keeps a state between calls, or draws numbers outside torch. Nothing was written");
    TORCH_CHECK(
        admit_other_values(shape), "the module's operations depend on its inputs' values",
        first == found.end() ? "" : ", such as through the size of the result of " + first->first,
        ", and the file would hold them as constants. Nothing was written");
    for (size_t i = 0; i < found.size(); ++i) {
      const bool has_varied = std::ranges::any_of(kOtherValues, [&](Values values) {
        const Probe& other = subject_.probe(shape, values);
        return other.graph && i < other.shapes_from_values.size() &&
               other.shapes_from_values[i] != found[i];
      });
      TORCH_CHECK(
          found[i].first.empty() || has_varied, "the size of the result of ", found[i].first,
          " depends on the inputs' values, and none that were tried changed it, so the file "
          "might hold it as a constant: give an example with more varied values, or use "
          "torch::where. Nothing was written");
    }
  }

  bool admit(const Point& point) {
    const Graph graph = probe(point).graph;
    return graph && pattern_.admit(graph) &&
           (audited_.shapes_from_values.empty() || admit_other_values(shape_at(point)));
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
      const std::set<int64_t> ladder = ladder_of(axes_[i]);
      const auto home = ladder.find(example_[i]);
      if (!walk(i, {std::make_reverse_iterator(home), ladder.rend()}) ||
          !walk(i, {std::next(home), ladder.end()})) {
        return false;
      }
    }
    for (const Point& point : joint_points()) {
      if (!admit(point)) {
        exclude(point);
        return false;
      }
    }
    return true;
  }

  // Goes through `sizes` of one axis, away from the example. Where a whole run would take long, it
  // runs only the start, which still finds such limits as the end of a table of positions.
  bool walk(size_t index, const std::vector<int64_t>& sizes) {
    const Axis& axis = axes_[index];
    int64_t operation_limit = INT64_MAX;
    const auto at = [&](int64_t size) {
      Point point = example_;
      point[index] = size;
      return point;
    };
    const auto is_predicted = [&](int64_t size) {
      const Probe& result = probe(at(size), operation_limit);
      return result.stopped || (result.graph && pattern_.predicts(result.graph));
    };
    int64_t good = axis.example;
    for (const int64_t size : sizes) {
      if (size > axis.example + (2 * axis.step) &&
          (operation_limit == 0 || subject_.inputs().entries(shape_at(at(size))) > kMostEntries)) {
        break;
      }
      // A formula that changes must be seen at the very size where it does.
      for (int changes = 0; !is_predicted(size); ++changes) {
        int64_t bad = size;
        while (std::abs(bad - good) > axis.step) {
          const int64_t middle = good + ((bad - good) / axis.step / 2 * axis.step);
          (is_predicted(middle) ? good : bad) = middle;
        }
        if (changes == kDenseSteps || !probe(at(bad), operation_limit).graph || !admit(at(bad))) {
          narrow(index, bad);
          return false;
        }
        good = bad;
      }
      const Probe& result = probe(at(size), operation_limit);
      if (result.graph && !pattern_.admit(result.graph)) {
        narrow(index, size);
        return false;
      }
      if (size > axis.example + axis.step) {
        operation_limit =
            std::min(operation_limit, result.affordable_operations.value_or(INT64_MAX));
      }
      good = size;
    }
    return true;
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
  const Probe& audited_;
  std::vector<Axis> axes_;
  Point example_;
  Pattern pattern_;
};

} // namespace

Survey survey(Subject& subject, std::vector<Axis> axes, const Probe& audited) {
  return Surveyor(subject, std::move(axes), audited).run();
}

} // namespace liestack::detail
