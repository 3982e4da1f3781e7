#pragma once

#include "train/replicas.h"
#include "train/saver.h"
#include "train/snapshot.h"
#include "train/task.h"

namespace liestack::detail {

/// What tells a run from another with the same `TrainOptions`.
struct Identity {
  RunDescription description;
  std::vector<at::Tensor> data;

  /// The tensors of the model that are still as `torch::randn` and its like drew them.
  std::vector<at::Tensor> drawn;
};

/// One call of `pretrain` or `fine_tune`: its checkpoint, its ranks, and its tasks in turn.
class Fit {
 public:
  /// Throws, before anything has changed, if there is a checkpoint of another run. Then it calls
  /// `prepare`, restores `model` from the checkpoint, and makes the replicas equal.
  Fit(
      const TrainOptions& options, NamedTensors model, Identity identity,
      const std::function<void(RunState&)>& prepare = [](RunState&) {});

  /// Runs what is left of `task`. After an error, the model is as any checkpoint has it.
  void run(const Task& task);

  [[nodiscard]] const History& history() const { return state_.history; }
  [[nodiscard]] bool began_in_version1() const { return state_.began_in_version1; }

 private:
  void check_start(const RunState& saved, const NamedTensors& start) const;
  void check_ranks_agree() const;

  const TrainOptions& options_;
  Replicas replicas_;
  Snapshot resumed_;
  RunState state_;

  /// Only on the rank that saves.
  std::optional<Saver> saver_;
};

} // namespace liestack::detail
