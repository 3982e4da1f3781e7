#pragma once

#include "liestack/train/plan.h"

#include <torch/optim/optimizer.h>

namespace liestack::detail {

/// Parameters that share a rate.
struct ParameterSet {
  std::vector<at::Tensor> parameters;
  double lr_factor = 1;
};

/// The Stiefel optimizer of a plan, with one group per set and kind of parameter, whose rates move
/// together.
class ScheduledOptimizer {
 public:
  /// L-BFGS keeps as many pairs as fit the `budget` of bytes.
  ScheduledOptimizer(const std::vector<ParameterSet>& sets, const Plan& plan, int64_t budget);

  /// For all but L-BFGS: a step by the gradients that are there.
  void step(double lr);

  /// Whether L-BFGS would gain nothing from another iteration.
  [[nodiscard]] bool has_converged() const;

  [[nodiscard]] torch::optim::Optimizer& get() const { return *optimizer_; }
  [[nodiscard]] const std::vector<at::Tensor>& parameters() const { return parameters_; }

 private:
  std::unique_ptr<torch::optim::Optimizer> optimizer_;
  std::vector<double> lr_factors_;
  std::vector<at::Tensor> parameters_;
};

} // namespace liestack::detail
