#pragma once

#include "liestack/train/options.h"
#include "liestack/train/run_description.h"
#include "support/named_tensors.h"

namespace torch::optim {
class Optimizer;
} // namespace torch::optim

/// The entries of a `Snapshot`; docs/files.md lists them.
namespace liestack::detail {

/// In the names of tensors that are saved with a model, but belong to its training.
constexpr const char* kTrainingPrefix = "training.";

/// How far a stage has come. Noise and order follow from the step, so nothing else needs saving.
struct Position {
  int64_t layer = -1;
  int64_t step = 0;
  double epoch_loss_sum = 0;
  bool finished = false;
};

/// All of a run but its optimizer.
struct RunState {
  RunDescription::Text description;

  /// The sketch of the model before the first step.
  NamedTensors first_sketch;
  NamedTensors model;
  Position position;
  History history;

  /// The model as it was given, and at its best validation score. Each is empty unless the run may
  /// end by going back to it.
  NamedTensors before_training, best;
};

Snapshot take_snapshot(const RunState& state, const torch::optim::Optimizer& optimizer);

RunState state_in(const Snapshot& snapshot);

void restore_optimizer(const Snapshot& snapshot, torch::optim::Optimizer& optimizer,
                       at::Device device);

/// The entries whose names begin with `prefix`, without it.
NamedTensors entries_under(const Snapshot& snapshot, std::string_view prefix);

} // namespace liestack::detail
