#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

namespace c10d {
class Backend;
} // namespace c10d

/// Data parallelism over one of LibTorch's backends, such as Gloo or NCCL. Every rank must make the
/// same calls. If a rank is gone, they throw under Gloo, at the latest after its timeout. NCCL only
/// queues the exchange, so they return, and LibTorch's watchdog ends the process after the timeout.
namespace liestack {

/// Gives `tensors` the values that they have on rank 0.
void broadcast_parameters(const std::vector<at::Tensor>& tensors, c10d::Backend& backend);

/// Replaces each gradient by its mean over the ranks, the same bits on all of them. With unequal
/// shards, `share` is this rank's share of the batch. A parameter without a gradient counts as
/// zero, and is left without one if no rank has one.
void average_gradients(const std::vector<at::Tensor>& parameters, c10d::Backend& backend,
                       std::optional<double> share = std::nullopt);

} // namespace liestack
