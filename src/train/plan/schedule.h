#pragma once

#include "liestack/train/options.h"

namespace liestack::detail {

/// The plan of a model's `schedule`, fitted to that many `rows`, overridden by what `options` set,
/// and checked.
Plan plan_schedule(std::string stage, Schedule schedule, const TrainOptions& options, int64_t rows);

inline int64_t divided_up(int64_t count, int64_t each) {
  return count > 0 ? ((count - 1) / each) + 1 : 0;
}

inline int64_t steps_per_epoch(const Plan& plan) {
  return divided_up(plan.rows, plan.batch_size);
}

/// Gives `plan` that many steps, and the epochs for them.
inline void set_steps(Plan& plan, int64_t steps) {
  plan.steps = steps;
  plan.epochs = divided_up(steps, steps_per_epoch(plan));
}

} // namespace liestack::detail
