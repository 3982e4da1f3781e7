#pragma once

#include "train/loss/problem.h"

namespace liestack::detail {

/// The plan for `problem` under these `options`. It also gives the stack the start that the plan
/// needs. docs/data.md has the rules.
Plan plan_fine_tuning(const Problem& problem, const TrainOptions& options);

/// Throws for `options` that no fine-tuning can follow.
void check_schedule(const TrainOptions& options);

} // namespace liestack::detail
