#include "train/schedule.h"

#include <algorithm>
#include <cmath>

namespace liestack::detail {
namespace {

constexpr int64_t kLbfgsIterations = 200;

// Past this many times its least steps, a model gains little from another pass over the data.
constexpr int64_t kMostStepsFactor = 25;

int64_t divided_up(int64_t count, int64_t each) {
  return ((count - 1) / each) + 1;
}

void check(const Schedule& schedule, const TrainOptions& options) {
  TORCH_CHECK(schedule.epochs >= 0, "epochs must not be negative, got ", schedule.epochs);
  TORCH_CHECK(schedule.batch_size >= 1, "batch_size must be at least 1, got ", schedule.batch_size);
  TORCH_CHECK(schedule.lr >= 0 && std::isfinite(schedule.lr),
              "lr must be finite and not negative, got ", schedule.lr);
  TORCH_CHECK(schedule.momentum >= 0 && schedule.momentum < 1, "momentum must lie in [0, 1), got ",
              schedule.momentum);
  TORCH_CHECK(schedule.weight_decay >= 0, "weight_decay must not be negative, got ",
              schedule.weight_decay);
  TORCH_CHECK(options.final_lr_share() >= 0 && options.final_lr_share() <= 1,
              "final_lr_share must lie in [0, 1], got ", options.final_lr_share());
  const int64_t max_steps = options.max_steps().value_or(0);
  TORCH_CHECK(max_steps >= 0, "max_steps must not be negative, got ", max_steps);
}

} // namespace

Schedule resolve(Schedule schedule, const TrainOptions& options, int64_t rows) {
  if (schedule.optimizer == OptimizerKind::LBFGS &&
      (options.optimizer() || options.epochs() || options.batch_size() || options.lr() ||
       options.momentum() || options.max_steps() || options.final_lr_share() != 0)) {
    schedule.optimizer = OptimizerKind::SGD;
  }
  const OptimizerKind optimizer = options.optimizer().value_or(schedule.optimizer);
  if (optimizer == OptimizerKind::LBFGS) {
    TORCH_CHECK(!options.lr() && !options.momentum() && !options.batch_size(),
                "L-BFGS takes all rows in each step and finds its own rate: leave lr, momentum and "
                "batch_size unset");
    schedule = {optimizer, 1, 0, schedule.weight_decay, rows, kLbfgsIterations};
  }
  TORCH_CHECK(options.lr() || optimizer == schedule.optimizer,
              "lr is unset, but this model's default rate is for the other optimizer: set lr too");
  const int64_t least = schedule.least_steps;
  if (least > 0) {
    // With few rows, a step costs about the same at any batch, and its noise regularises.
    constexpr int64_t kLeastBatches = 8;
    constexpr int64_t kLeastBatch = 32;
    const int64_t batch = std::max(kLeastBatch, rows / kLeastBatches);
    // Of equal size, so that no epoch ends on a step from a row or two.
    schedule.batch_size = batch < schedule.batch_size
                              ? divided_up(rows, std::max<int64_t>(1, rows / batch))
                              : schedule.batch_size;
  }
  schedule = {optimizer,
              options.lr().value_or(schedule.lr),
              options.momentum().value_or(schedule.momentum),
              options.weight_decay().value_or(schedule.weight_decay),
              options.batch_size().value_or(schedule.batch_size),
              options.epochs().value_or(schedule.epochs),
              least};
  check(schedule, options);
  if (least > 0 && !options.epochs()) {
    const int64_t steps = divided_up(rows, schedule.batch_size);
    schedule.epochs = std::clamp(schedule.epochs, divided_up(least, steps),
                                 divided_up(kMostStepsFactor * least, steps));
  }
  return schedule;
}

int64_t memory_budget(const TrainOptions& options, at::Device device, int64_t rows) {
  constexpr int64_t kMebibyte = int64_t{1} << 20;
  constexpr int64_t kIndexBytes =
      3 * sizeof(int64_t); // A row's label, and its place in two orders.
  const int64_t budget =
      options.memory_budget().value_or((device.is_cpu() ? 256 : 4096) * kMebibyte);
  TORCH_CHECK(budget >= 0, "memory_budget must not be negative, got ", budget);
  return budget - (rows * kIndexBytes);
}

} // namespace liestack::detail
