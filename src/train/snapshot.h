#pragma once

#include "train/fit.h"

/// The entries of a `Snapshot`; docs/files.md lists them.
namespace liestack::detail {

/// The numbers that must be the same for a run to go on, by name.
using Settings = std::map<std::string, double>;

Snapshot take_snapshot(const NamedTensors& model, const Position& position, const History& history,
                       const Settings& settings, const torch::optim::Optimizer& optimizer);

/// Restores what all tasks share.
void restore_run(const Snapshot& snapshot, const NamedTensors& model, Position& position,
                 History& history);

/// Restores the optimizer of the task that was interrupted. It throws if `settings` have changed.
void restore_task(const Snapshot& snapshot, const Settings& settings,
                  torch::optim::Optimizer& optimizer, at::Device device);

} // namespace liestack::detail
