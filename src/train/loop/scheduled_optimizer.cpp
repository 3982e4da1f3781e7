#include "train/loop/scheduled_optimizer.h"

#include "liestack/optim/adam.h"
#include "liestack/optim/lbfgs.h"
#include "liestack/optim/muon.h"
#include "liestack/optim/sgd.h"
#include "optim/memory.h"
#include "step/lbfgs/lbfgs.h"

namespace liestack::detail {
namespace {

// A stack's untagged weights are meant to be so, even if they are orthonormal.
template <typename Stiefel> struct Trusting : Stiefel {
  template <typename Options>
  Trusting(const Groups& groups, const Options& options, Retraction retraction)
      : Stiefel(groups, options, retraction) {
    this->memory_->checks_for_lost_tags = false;
  }
};

template <typename Stiefel, typename Options>
std::unique_ptr<torch::optim::Optimizer> make_optimizer(const Groups& groups,
                                                        const Options& options,
                                                        Retraction retraction) {
  auto optimizer = std::make_unique<Trusting<Stiefel>>(groups, options, retraction);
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
    lbfgs_->checks_for_lost_tags = false;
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

ScheduledOptimizer::ScheduledOptimizer(const std::vector<ParameterSet>& sets, const Plan& plan,
                                       int64_t budget) {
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
  if (plan.optimizer == OptimizerKind::LBFGS) {
    optimizer_ = std::make_unique<TrustingLBFGS>(parameters_, one_iteration(parameters_, budget));
  } else if (plan.optimizer == OptimizerKind::SGD) {
    const auto options =
        torch::optim::SGDOptions(plan.lr).momentum(plan.momentum).weight_decay(plan.weight_decay);
    optimizer_ = make_optimizer<StiefelSGD>(groups, options, plan.retraction);
  } else {
    const auto options = torch::optim::AdamWOptions(plan.lr)
                             .betas({plan.momentum, 0.999})
                             .weight_decay(plan.weight_decay);
    optimizer_ = plan.optimizer == OptimizerKind::Muon
                     ? make_optimizer<StiefelMuon>(groups, options, plan.retraction)
                     : make_optimizer<StiefelAdamW>(groups, options, plan.retraction);
  }
}

void ScheduledOptimizer::step(double lr) {
  for (size_t group = 0; group < lr_factors_.size(); ++group) {
    optimizer_->param_groups()[group].options().set_lr(lr * lr_factors_[group]);
  }
  optimizer_->step();
}

bool ScheduledOptimizer::has_converged() const {
  const auto* lbfgs = dynamic_cast<const StiefelLBFGS*>(optimizer_.get());
  return lbfgs != nullptr && lbfgs->status().is_finished();
}

} // namespace liestack::detail
