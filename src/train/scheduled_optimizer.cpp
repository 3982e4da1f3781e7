#include "train/scheduled_optimizer.h"

#include "liestack/optim/adam.h"
#include "liestack/optim/lbfgs.h"
#include "liestack/optim/sgd.h"
#include "optim/memory.h"
#include "step/lbfgs/lbfgs.h"
#include "train/full_batch.h"

#include <ATen/autocast_mode.h>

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

struct TrustingLBFGS : StiefelLBFGS {
  TrustingLBFGS(const std::vector<at::Tensor>& parameters,
                const torch::optim::LBFGSOptions& options)
      : StiefelLBFGS(parameters, options) {
    lbfgs_->doubts_tags = false;
  }
};

torch::optim::LBFGSOptions one_iteration(const std::vector<at::Tensor>& parameters,
                                         int64_t budget) {
  int64_t pair_bytes = 0;
  for (const at::Tensor& parameter : parameters) {
    pair_bytes += 2 * parameter.numel() * std::max<int64_t>(4, parameter.element_size());
  }
  return torch::optim::LBFGSOptions()
      .max_iter(1)
      .tolerance_grad(0)
      .tolerance_change(0)
      .history_size(std::clamp<int64_t>(budget / pair_bytes, 5, 100));
}

} // namespace

ScheduledOptimizer::ScheduledOptimizer(const std::vector<ParameterSet>& sets,
                                       const Schedule& schedule, int64_t budget)
    : weight_decay_(schedule.weight_decay) {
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
  TORCH_CHECK(std::ranges::any_of(parameters_, &at::Tensor::requires_grad),
              "all parameters are frozen, so there is nothing to train");
  if (schedule.optimizer == OptimizerKind::LBFGS) {
    optimizer_ = std::make_unique<TrustingLBFGS>(parameters_, one_iteration(parameters_, budget));
  } else if (schedule.optimizer == OptimizerKind::SGD) {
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

std::pair<double, bool> ScheduledOptimizer::iterate(const Task& task, const Replicas& replicas) {
  const LBFGSStatus& status = static_cast<StiefelLBFGS&>(*optimizer_).status();
  const int64_t iterations = status.iterations;
  at::Tensor loss;
  optimizer_->step([&] {
    at::autocast::clear_cache();
    loss = known_loss_.defined() ? std::exchange(known_loss_, {})
                                 : full_batch_loss(task, parameters_, weight_decay_, replicas);
    return loss;
  });
  if (status.iterations > iterations) {
    known_loss_ = loss;
  }
  return {status.loss, status.is_finished()};
}

} // namespace liestack::detail
