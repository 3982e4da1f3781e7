#include "io/export/axes.h"

#include "io/export/alignment.h"

#include <set>

namespace liestack::detail {
namespace {

using Dimensions = std::vector<size_t>;

// Every choice of `count` of `all`; none if there are too many to try.
std::vector<Dimensions> subsets_of(const Dimensions& all, size_t count) {
  constexpr size_t kMostSubsets = 500;
  std::vector<Dimensions> subsets;
  std::vector<char> chosen(all.size());
  std::fill_n(chosen.begin(), std::min(count, all.size()), 1);
  for (bool more = count <= all.size(); more; more = std::ranges::prev_permutation(chosen).found) {
    if (subsets.size() == kMostSubsets) {
      return {};
    }
    Dimensions& subset = subsets.emplace_back();
    for (size_t i = 0; i < all.size(); ++i) {
      if (chosen[i] != 0) {
        subset.push_back(all[i]);
      }
    }
  }
  return subsets;
}

class AxisSearch {
 public:
  AxisSearch(Subject& subject, const std::vector<bool>& pinned)
      : subject_(subject), example_(subject.inputs().shape()) {
    for (size_t dimension = 0; dimension < example_.size(); ++dimension) {
      if (!pinned[dimension]) {
        left_.insert(dimension);
      }
    }
  }

  std::vector<Axis> run() && {
    for (const int64_t size : std::set(example_.begin(), example_.end())) {
      // Growing comes first, since a size of 1 would pass by broadcasting. Doubling finds sizes
      // that must be multiples, and shrinking those that are at their limit.
      for (const int64_t other : {size + 1, 2 * size, size - 1, size / 2}) {
        if (other != size && (other > 1 || size == 0)) {
          find_equal_dimensions(size, other);
        }
      }
    }
    join_partners();
    find_sums();
    return std::move(axes_);
  }

 private:
  bool runs_alike(const Shape& shape) {
    const Graph example = subject_.probe(example_).graph;
    const Graph other = subject_.probe(shape).graph;
    return other && (align(example, other) || align(other, example));
  }

  [[nodiscard]] Axis axis_of(const Dimensions& dimensions) const {
    const int64_t size = example_[dimensions.front()];
    return {dimensions, size, 1, std::min<int64_t>(size, 1)};
  }

  // The shortest step towards `other`, a size that works, whose first multiples work too.
  void choose_step(Axis& axis, int64_t other) {
    constexpr int64_t kMultiples = 8;
    if (other == axis.example + 1 && runs_alike(axis.resized(example_, 2 * axis.example))) {
      other = std::max(other, 2 * axis.example);
    }
    const int64_t distance = std::abs(other - axis.example);
    const auto works = [&](int64_t step) {
      for (int64_t k = 1; k <= std::min(kMultiples, distance / step); ++k) {
        const int64_t change = other > axis.example ? k * step : -k * step;
        if (!runs_alike(axis.resized(example_, axis.example + change))) {
          return false;
        }
      }
      return true;
    };
    while (distance % axis.step != 0 || !works(axis.step)) {
      ++axis.step;
    }
    axis.least += (axis.example - axis.least) % axis.step;
  }

  void find_equal_dimensions(int64_t size, int64_t other) {
    const auto is_left = [&](size_t dimension) { return left_.contains(dimension); };
    for (size_t count = 1; count <= left_.size(); ++count) {
      Dimensions alike;
      std::ranges::copy_if(left_, std::back_inserter(alike),
                           [&](size_t dimension) { return example_[dimension] == size; });
      for (const Dimensions& subset : subsets_of(alike, count)) {
        Axis axis = axis_of(subset);
        if (std::ranges::all_of(subset, is_left) && runs_alike(axis.resized(example_, other))) {
          choose_step(axis, other);
          axes_.push_back(axis);
          std::erase_if(left_, [&](size_t each) { return std::ranges::count(subset, each) > 0; });
        }
      }
    }
  }

  // Whether `other` should follow `axis`, although that could vary alone: because a size of 1
  // broadcasts, or because the module lets one of them exceed the other.
  bool are_partners(const Axis& axis, const Axis& other, bool other_varies) {
    const auto run_alike_at = [&](int64_t size, int64_t other_size) {
      return runs_alike(other.resized(axis.resized(example_, size), other_size));
    };
    const int64_t size = axis.example;
    if (other.example != size || size == 0 || axis.step != 1 || other.step != 1) {
      return false;
    }
    return size == 1 ? run_alike_at(3, 3) && !(other_varies && run_alike_at(2, 3))
                     : !run_alike_at(size - 1, size) && run_alike_at(size - 1, size - 1) &&
                           run_alike_at(size + 1, size + 1);
  }

  void join_partners() {
    for (size_t i = 0; i < axes_.size(); ++i) {
      const auto join = [&](const Axis& other) {
        std::ranges::copy(other.dimensions, std::back_inserter(axes_[i].dimensions));
        return true;
      };
      for (size_t j = axes_.size() - 1; j > i; --j) {
        if (are_partners(axes_[i], axes_[j], true) || are_partners(axes_[j], axes_[i], true)) {
          join(axes_[j]);
          axes_.erase(axes_.begin() + static_cast<int64_t>(j));
        }
      }
      std::erase_if(left_, [&](size_t dimension) {
        const Axis single = axis_of({dimension});
        return are_partners(axes_[i], single, false) && join(single);
      });
    }
  }

  // Dimensions of unequal size, such as a mask as long as a cache and the new tokens together.
  void find_sums() {
    constexpr size_t kMostDimensions = 4;
    std::vector<Axis> found;
    const auto& places = subject_.inputs().places();
    for (size_t count = 2; count <= kMostDimensions; ++count) {
      for (const Dimensions& subset : subsets_of({left_.begin(), left_.end()}, count)) {
        const auto is_within = [&](const Axis& axis) {
          return std::ranges::includes(subset, axis.dimensions);
        };
        const Axis axis = axis_of(subset);
        if (places[subset.front()].input != places[subset.back()].input &&
            std::ranges::none_of(found, is_within) &&
            runs_alike(axis.resized(example_, axis.example + 1))) {
          found.push_back(axis);
        }
      }
    }
    for (const Axis& axis : found) {
      const auto rank = [&](size_t dimension) { // Unshared first, then the shortest.
        return std::pair(std::ranges::count_if(found,
                                               [&](const Axis& each) {
                                                 return std::ranges::count(each.dimensions,
                                                                           dimension) > 0;
                                               }),
                         example_[dimension]);
      };
      Dimensions dimensions = axis.dimensions;
      std::ranges::stable_sort(dimensions, {}, rank);
      if (rank(dimensions.front()).first == 1) {
        axes_.push_back(axis_of(dimensions));
      }
    }
  }

  Subject& subject_;
  const Shape& example_;
  std::set<size_t> left_;
  std::vector<Axis> axes_;
};

} // namespace

std::vector<Axis> find_axes(Subject& subject, const std::vector<bool>& pinned) {
  return AxisSearch(subject, pinned).run();
}

} // namespace liestack::detail
