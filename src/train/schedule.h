#pragma once

#include "train/fit.h"

#include <torch/optim/optimizer.h>

namespace liestack::detail {

/// The model's `schedule`, overridden by what `options` set, and checked.
Schedule resolve(Schedule schedule, const TrainOptions& options);

/// A Stiefel optimizer with one group per set and kind of parameter, whose rates move together.
class ScheduledOptimizer {
 public:
  ScheduledOptimizer(const std::vector<ParameterSet>& sets, const Schedule& schedule);

  void step(double lr);

  [[nodiscard]] torch::optim::Optimizer& get() const { return *optimizer_; }
  [[nodiscard]] const std::vector<at::Tensor>& parameters() const { return parameters_; }

 private:
  std::unique_ptr<torch::optim::Optimizer> optimizer_;
  std::vector<double> lr_factors_;
  std::vector<at::Tensor> parameters_;
};

} // namespace liestack::detail
