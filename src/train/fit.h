#pragma once

#include "liestack/train/options.h"
#include "support/named_tensors.h"
#include "train/replicas.h"

namespace torch::optim {
class Optimizer;
} // namespace torch::optim

namespace liestack::detail {

/// Parameters that share a rate.
struct ParameterSet {
  std::vector<at::Tensor> parameters;
  double lr_factor = 1;
};

/// One stage of training: a layer's pretraining, a head, or fine-tuning.
struct Task {
  std::string stage;
  int64_t layer = 0;
  std::vector<ParameterSet> sets;
  Schedule schedule;
  int64_t rows = 0;

  /// The mean loss of the rows at `indices`.
  std::function<at::Tensor(const at::Tensor& indices, const Noise& noise)> loss;

  /// Optional: `Pretrainable::descend` for those rows.
  std::function<at::Tensor(const at::Tensor& indices, double lr, int64_t step)> descend = nullptr;

  /// Optional: the score of the held-out rows.
  std::function<double()> validate = nullptr;
};

/// How far a task has come. Noise and order follow from the step, so nothing else needs saving.
struct Position {
  int64_t layer = -1;
  int64_t step = 0;
  double epoch_loss_sum = 0;
  bool finished = false;
};

/// The numbers that must be the same for a run to go on, and on every rank, by name.
using Settings = std::map<std::string, double>;
constexpr double kUnset = -1;

/// What tells a run from another with the same `TrainOptions`.
struct Identity {
  /// The modules, as they print.
  std::string layers;
  std::vector<at::Tensor> data;
  Settings settings;
};

/// The one training loop, over the tasks of one call of `pretrain` or `fine_tune`.
class Fit {
 public:
  /// Restores `model` from the checkpoint, if there is one, and makes the replicas equal.
  Fit(const TrainOptions& options, NamedTensors model, const Identity& identity);

  /// Runs what is left of `task`.
  void run(const Task& task);

  [[nodiscard]] const History& history() const { return history_; }

 private:
  class Run;

  const TrainOptions& options_;
  NamedTensors model_;
  Settings settings_;
  Replicas replicas_;
  Snapshot resumed_;
  Position position_;
  History history_;
};

} // namespace liestack::detail
