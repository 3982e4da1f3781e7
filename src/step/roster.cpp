#include "step/roster.h"

#include "step/refusals.h"
#include "stiefel/tag/tag_storage.h"
#include "support/float_types.h"

#include <cmath>

namespace liestack::detail {

Weight variable_of(const at::Tensor& parameter, size_t group, size_t index) {
  const Constraint constraint = constraint_of(parameter);
  TORCH_CHECK(!constraint || constraint.fits(parameter),
              in_words(parameter, place_in_words(group, index)),
              " no longer holds the matrices that it was tagged with. Under FSDP, shard the model "
              "with fully_shard, which keeps the shapes");
  if (constraint) {
    check_has_float64(parameter.device());
  }
  return {parameter, {}, constraint, nullptr, {}, 0, {}, group, index};
}

Weight* Roster::add(const at::Tensor& parameter, const Rule& rule, size_t group, size_t index) {
  Weight weight = variable_of(parameter, group, index);
  weight.gradient = parameter.grad();
  has_tags_ = has_tags_ || weight.constraint;
  has_marks_ = has_marks_ || is_marked(parameter);
  if (!weight.gradient.defined()) {
    return nullptr;
  }
  if (!weight.constraint) {
    void* key = parameter.unsafeGetTensorImpl();
    if (memory_.checks_for_lost_tags && memory_.stepped.count(key) == 0) {
      const auto saved = memory_.saved_tags.find(key);
      newcomers_.push_back({parameter, group, index,
                            saved == memory_.saved_tags.end() ? Constraint() : saved->second});
    }
    return nullptr;
  }
  TORCH_CHECK(std::isfinite(rule.lr), "lr must be finite, got ", rule.lr);
  weight.rule = &rule;
  return &weights_.emplace_back(std::move(weight));
}

void Roster::step(const std::function<void()>& step_untagged) {
  if (!newcomers_.empty()) {
    refuse_lost_tags(newcomers_, has_marks_);
  }
  for (const Weight& weight : weights_) {
    const auto check_shape = [&](const at::Tensor& tensor) {
      TORCH_CHECK(!tensor.defined() || tensor.sizes() == weight.value.sizes(),
                  "the optimizer's state has shape ", tensor.sizes(), " for ",
                  in_words(weight.value, place_in_words(weight.group, weight.index)),
                  ": load it into an optimizer of the same model");
    };
    std::ranges::for_each(weight.state, check_shape);
    check_shape(weight.master);
  }
  Step step(weights_, memory_.workspace);
  step.check();
  for (const Newcomer& newcomer : newcomers_) {
    memory_.stepped.insert(newcomer.value.unsafeGetTensorImpl());
  }
  memory_.has_stepped = true;
  step_untagged();
  step.take();
}

} // namespace liestack::detail
