#include "train/schedule.h"

#include "liestack/optim/adam.h"
#include "liestack/optim/sgd.h"
#include "optim/memory.h"

#include <cmath>

namespace liestack::detail {
namespace {

// A stack's untagged weights are meant to be so, even if they are orthonormal.
template <typename Stiefel> struct Trusting : Stiefel {
  template <typename Options>
  Trusting(const Groups& groups, const Options& options) : Stiefel(groups, options) {
    this->memory_->doubts_tags = false;
  }
};

template <typename Stiefel, typename Options>
std::unique_ptr<torch::optim::Optimizer> make_optimizer(const Groups& groups,
                                                        const Options& options) {
  auto optimizer = std::make_unique<Trusting<Stiefel>>(groups, options);
  for (auto& group : optimizer->param_groups()) {
    if (group.params().front().dim() < 2) {
      static_cast<Options&>(group.options()).weight_decay(0);
    }
  }
  return optimizer;
}

} // namespace

Schedule resolve(Schedule schedule, const TrainOptions& options) {
  TORCH_CHECK(options.lr() ||
                  options.optimizer().value_or(schedule.optimizer) == schedule.optimizer,
              "lr is unset, but this model's default rate is for the other optimizer: set lr too");
  schedule = {options.optimizer().value_or(schedule.optimizer),
              options.lr().value_or(schedule.lr),
              options.momentum().value_or(schedule.momentum),
              options.weight_decay().value_or(schedule.weight_decay),
              options.batch_size().value_or(schedule.batch_size),
              options.epochs().value_or(schedule.epochs)};
  TORCH_CHECK(schedule.epochs >= 0, "epochs must not be negative, got ", schedule.epochs);
  TORCH_CHECK(schedule.batch_size >= 1, "batch_size must be at least 1, got ", schedule.batch_size);
  TORCH_CHECK(schedule.lr >= 0 && std::isfinite(schedule.lr),
              "lr must be finite and not negative, got ", schedule.lr);
  TORCH_CHECK(schedule.momentum >= 0 && schedule.momentum < 1, "momentum must lie in [0, 1), got ",
              schedule.momentum);
  TORCH_CHECK(options.final_lr_share() >= 0 && options.final_lr_share() <= 1,
              "final_lr_share must lie in [0, 1], got ", options.final_lr_share());
  const int64_t max_steps = options.max_steps().value_or(0);
  TORCH_CHECK(max_steps >= 0, "max_steps must not be negative, got ", max_steps);
  return schedule;
}

ScheduledOptimizer::ScheduledOptimizer(const std::vector<ParameterSet>& sets,
                                       const Schedule& schedule) {
  std::vector<torch::optim::OptimizerParamGroup> groups;
  for (const ParameterSet& set : sets) {
    for (const bool matrices : {true, false}) {
      std::vector<at::Tensor> alike;
      std::ranges::copy_if(
          set.parameters, std::back_inserter(alike),
          [&](const at::Tensor& tensor) { return (tensor.dim() >= 2) == matrices; });
      if (!alike.empty()) {
        parameters_.insert(parameters_.end(), alike.begin(), alike.end());
        groups.emplace_back(std::move(alike));
        lr_factors_.push_back(set.lr_factor);
      }
    }
  }
  if (schedule.optimizer == OptimizerKind::SGD) {
    const auto options = torch::optim::SGDOptions(schedule.lr)
                             .momentum(schedule.momentum)
                             .weight_decay(schedule.weight_decay);
    optimizer_ = make_optimizer<StiefelSGD>(groups, options);
  } else {
    const auto options = torch::optim::AdamWOptions(schedule.lr)
                             .betas({schedule.momentum, 0.999})
                             .weight_decay(schedule.weight_decay);
    optimizer_ = make_optimizer<StiefelAdamW>(groups, options);
  }
}

void ScheduledOptimizer::step(double lr) {
  for (size_t group = 0; group < lr_factors_.size(); ++group) {
    optimizer_->param_groups()[group].options().set_lr(lr * lr_factors_[group]);
  }
  optimizer_->step();
}

} // namespace liestack::detail
