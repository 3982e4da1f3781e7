#pragma once

#include "train/replicas.h"
#include "train/snapshot.h"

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

  /// Optional: takes a step of plain descent on those rows without an optimizer, and returns the
  /// loss. If it has no faster way than an optimizer's, it returns an undefined tensor.
  std::function<at::Tensor(const at::Tensor& indices, double lr, int64_t step)> descend = nullptr;

  /// Optional: the score of the held-out rows.
  std::function<double()> validate = nullptr;
};

/// What tells a run from another with the same `TrainOptions`.
struct Identity {
  RunDescription description;
  std::vector<at::Tensor> data;

  /// The tensors of the model that are still as `torch::randn` and its like drew them.
  std::vector<at::Tensor> drawn;
};

/// The one training loop, over the tasks of one call of `pretrain` or `fine_tune`.
class Fit {
 public:
  /// Throws, before anything has changed, if there is a checkpoint of another run. Then it calls
  /// `prepare`, restores `model` from the checkpoint, and makes the replicas equal.
  Fit(
      const TrainOptions& options, NamedTensors model, Identity identity,
      const std::function<void()>& prepare = [] {});

  /// Runs what is left of `task`.
  void run(const Task& task);

  [[nodiscard]] const History& history() const { return state_.history; }

 private:
  class Run;

  void check_start(const RunState& saved, const NamedTensors& start) const;
  void check_ranks_agree() const;

  const TrainOptions& options_;
  Replicas replicas_;
  Snapshot resumed_;
  RunState state_;
};

} // namespace liestack::detail
