#include "train/plan/schedule.h"

#include <algorithm>
#include <cmath>

namespace liestack::detail {
namespace {

constexpr int64_t kLbfgsIterations = 200;

// Past this many times its least steps, a model gains little from another pass over the data.
constexpr int64_t kMostStepsFactor = 25;

void check(const Plan& plan) {
  TORCH_CHECK(plan.epochs >= 0, "epochs must not be negative, got ", plan.epochs);
  TORCH_CHECK(plan.steps >= 0, "max_steps must not be negative, got ", plan.steps);
  TORCH_CHECK(plan.batch_size >= 1, "batch_size must be at least 1, got ", plan.batch_size);
  TORCH_CHECK(plan.lr >= 0 && std::isfinite(plan.lr), "lr must be finite and not negative, got ",
              plan.lr);
  TORCH_CHECK(plan.momentum >= 0 && plan.momentum < 1, "momentum must lie in [0, 1), got ",
              plan.momentum);
  TORCH_CHECK(plan.weight_decay >= 0, "weight_decay must not be negative, got ", plan.weight_decay);
  TORCH_CHECK(plan.final_lr_share >= 0 && plan.final_lr_share <= 1,
              "final_lr_share must lie in [0, 1], got ", plan.final_lr_share);
}

} // namespace

Plan plan_schedule(std::string stage, Schedule schedule, const TrainOptions& options,
                   int64_t rows) {
  const OptimizerKind optimizer = options.optimizer().value_or(schedule.optimizer);
  if (optimizer == OptimizerKind::LBFGS) {
    TORCH_CHECK(!options.lr() && !options.momentum() && !options.batch_size(),
                "L-BFGS takes all rows in each step and finds its own rate: leave lr, momentum and "
                "batch_size unset");
    schedule = {optimizer, 0, 0, schedule.weight_decay, rows, kLbfgsIterations};
  }
  TORCH_CHECK(options.lr() || optimizer == schedule.optimizer,
              "lr is unset, but this model's default rate is for the other optimizer: set lr too");
  const int64_t least = options.automatic() ? schedule.least_steps : 0;
  // With few rows, a step costs about the same at any batch, and its noise regularises.
  const int64_t small_batch = std::max<int64_t>(32, rows / 8);
  if (least > 0 && small_batch < schedule.batch_size) {
    // Of equal size, so that no epoch ends on a step from a row or two.
    schedule.batch_size = divided_up(rows, std::max<int64_t>(1, rows / small_batch));
  }
  Plan plan{.stage = std::move(stage),
            .rows = rows,
            .optimizer = optimizer,
            .epochs = options.epochs().value_or(schedule.epochs),
            .steps = options.max_steps().value_or(INT64_MAX),
            .batch_size = options.batch_size().value_or(schedule.batch_size),
            .lr = options.lr().value_or(schedule.lr),
            .final_lr_share = options.final_lr_share(),
            .momentum = options.momentum().value_or(schedule.momentum),
            .weight_decay = options.weight_decay().value_or(schedule.weight_decay),
            .retraction =
                optimizer == OptimizerKind::LBFGS ? Retraction::Geodesic : options.retraction()};
  check(plan);
  const int64_t each = steps_per_epoch(plan);
  if (least > 0 && !options.epochs()) {
    plan.epochs = std::clamp(plan.epochs, divided_up(least, each),
                             divided_up(kMostStepsFactor * least, each));
  }
  set_steps(plan, std::min(plan.steps, each * std::min(plan.epochs, INT64_MAX / each)));
  return plan;
}

} // namespace liestack::detail
