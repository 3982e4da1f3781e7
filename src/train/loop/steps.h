#pragma once

#include "train/loop/replicas.h"
#include "train/loop/scheduled_optimizer.h"
#include "train/loss/pieces.h"

/// The ways to take a step. A stage chooses one before the loop starts.
namespace liestack::detail {

/// What the loop gives a step.
struct StepContext {
  /// The batch's rows; undefined under L-BFGS.
  at::Tensor indices;
  Noise noise;
  double lr;
  int64_t number;
  ScheduledOptimizer& optimizer;
  const Replicas& replicas;

  /// Takes the mean loss of this rank's `share` of the batch. It throws if that is not finite.
  std::function<void(const at::Tensor& loss, double share)> record;
};

using TakeStep = std::function<void(const StepContext&)>;

/// By autograd and the optimizer. `loss` is the mean for some rows, and `around` calls the
/// optimizer's step.
TakeStep by_gradient(
    std::function<at::Tensor(const at::Tensor& indices, const Noise& noise)> loss,
    std::function<void(const std::function<void()>&)> around = [](const auto& step) { step(); });

/// By one iteration of L-BFGS on all the rows. `loss` gives their loss at the present weights.
TakeStep by_lbfgs(const Rows& rows, Selection selection, std::function<PieceLoss()> loss,
                  double weight_decay);

} // namespace liestack::detail
