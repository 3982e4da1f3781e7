#pragma once

#include "train/replicas.h"
#include "train/task.h"

#include <torch/optim/optimizer.h>

namespace liestack::detail {

/// The Stiefel optimizer of a schedule, with one group per set and kind of parameter, whose rates
/// move together.
class ScheduledOptimizer {
 public:
  /// L-BFGS keeps as many pairs as fit the `budget` of bytes.
  ScheduledOptimizer(const std::vector<ParameterSet>& sets, const Schedule& schedule,
                     int64_t budget);

  /// For all but L-BFGS: a step by the gradients that are there.
  void step(double lr);

  /// For L-BFGS: one iteration on all rows of `task`. It returns the loss after that, and whether
  /// another would gain nothing.
  std::pair<double, bool> iterate(const Task& task, const Replicas& replicas);

  [[nodiscard]] torch::optim::Optimizer& get() const { return *optimizer_; }
  [[nodiscard]] const std::vector<at::Tensor>& parameters() const { return parameters_; }

 private:
  std::unique_ptr<torch::optim::Optimizer> optimizer_;
  std::vector<double> lr_factors_;
  std::vector<at::Tensor> parameters_;
  double weight_decay_;

  /// The loss where the last iteration ended, if the gradients are still those from there.
  at::Tensor known_loss_;
};

} // namespace liestack::detail
