#pragma once

#include "train/replicas.h"
#include "train/task.h"

namespace liestack::detail {

/// The loss of all of a task's rows, taken in pieces, with its gradient left in the `parameters`.
/// Ranks share the pieces, and all get the same result.
at::Tensor full_batch_loss(const Task& task, const std::vector<at::Tensor>& parameters,
                           double weight_decay, const Replicas& replicas);

} // namespace liestack::detail
