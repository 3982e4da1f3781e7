#pragma once

#include "liestack/train/options.h"

namespace liestack::detail {

/// The model's `schedule`, fitted to that many `rows`, overridden by what `options` set, and
/// checked.
Schedule resolve(Schedule schedule, const TrainOptions& options, int64_t rows);

/// The bytes that a run on `device` may fill with what it could also compute or fetch again.
int64_t memory_budget(const TrainOptions& options, at::Device device, int64_t rows);

} // namespace liestack::detail
