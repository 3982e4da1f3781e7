#pragma once

#include "train/fit.h"

/// The entries of a `Snapshot`; docs/files.md lists them.
namespace liestack::detail {

Snapshot take_snapshot(const NamedTensors& model, const Position& position, const History& history,
                       const Settings& settings, const torch::optim::Optimizer& optimizer);

/// Restores all but the optimizer. If `settings` or the model's shapes differ, it throws first.
void restore_run(const Snapshot& snapshot, const Settings& settings, const NamedTensors& model,
                 Position& position, History& history);

void restore_optimizer(const Snapshot& snapshot, torch::optim::Optimizer& optimizer,
                       at::Device device);

} // namespace liestack::detail
