#pragma once

#include "support/named_tensors.h"
#include "train/task.h"

namespace liestack::detail {

/// How many epochs of `schedule` to train a `model` for that could learn its few rows by heart. It
/// trains on most of the task's rows while it watches the `error` of the rest, for a few such
/// splits. The model ends as it began.
int64_t epochs_by_pilot_runs(const Task& task, const Schedule& schedule, uint64_t seed,
                             const NamedTensors& model, const PieceLoss& error);

} // namespace liestack::detail
