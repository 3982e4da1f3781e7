#pragma once

#include "step/lost_tags.h"
#include "step/step.h"

#include <c10/util/flat_hash_map.h>

#include <functional>

namespace liestack::detail {

constexpr const char* kNoTagsWarning =
    "no parameter of this Stiefel optimizer is tagged, so it works as torch's own. Call "
    "make_orthogonal or make_orthonormal, or copy_orthonormal_tags after cloning a model";

/// What an optimizer keeps from step to step, apart from its groups and state.
struct StepMemory {
  using Tags = ska::flat_hash_map<void*, Constraint>;

  /// After a load, the parameters may be another model's, which had these `tags`.
  void start_over(Tags tags) {
    stepped.clear();
    workspace.state_bounds.clear();
    saved_tags = std::move(tags);
  }

  Workspace workspace;
  Tags saved_tags;

  /// The untagged parameters that have taken a step.
  ska::flat_hash_set<void*> stepped;
  bool has_stepped = false;

  /// Whether to look for tags that were lost. Our own training knows where its tags are.
  bool checks_for_lost_tags = true;
};

/// `parameter` with the constraint of its tag. It throws if its shape no longer fits that.
Weight variable_of(const at::Tensor& parameter, size_t group, size_t index);

/// All parameters of one step of an optimizer, in C++ or in Python.
class Roster {
 public:
  explicit Roster(StepMemory& memory) : memory_(memory) {}

  /// If `parameter` is tagged and has a gradient, it returns a weight whose state the caller fills
  /// in at once.
  Weight* add(const at::Tensor& parameter, const Rule& rule, size_t group, size_t index);

  /// Whether `kNoTagsWarning` is due, which it is at most once.
  [[nodiscard]] bool lacks_tags() const {
    return !has_tags_ && !memory_.has_stepped && memory_.checks_for_lost_tags;
  }

  /// Checks all, calls `step_untagged`, and then moves the tagged weights. Until that call, nothing
  /// has changed.
  void step(const std::function<void()>& step_untagged);

  [[nodiscard]] const std::vector<Weight>& weights() const { return weights_; }

 private:
  StepMemory& memory_;
  std::vector<Weight> weights_;
  std::vector<Newcomer> newcomers_;
  bool has_tags_ = false;
  bool has_marks_ = false;
};

} // namespace liestack::detail
