#pragma once

#include "train/loop/stage.h"
#include "train/resume/saver.h"
#include "train/resume/snapshot.h"

namespace liestack::detail {

/// What tells a run from another with the same `TrainOptions`.
struct Identity {
  RunDescription description;
  std::vector<at::Tensor> data;

  /// The part of the model that is not untrained.
  NamedTensors trained;
};

/// One call of `pretrain` or `fine_tune`: its checkpoint, its ranks, and its stages in turn.
class Run {
 public:
  /// Throws, before anything has changed, if there is a checkpoint of another run. Then it calls
  /// `prepare`, restores `model` from the checkpoint, and makes the replicas equal.
  Run(const TrainOptions& options, NamedTensors model, Identity identity,
      const std::function<void(RunState&)>& prepare);

  /// Runs what is left of the stage of this `layer`, under the checkpoint's plan or else a new one.
  /// After an error, the model is as any checkpoint has it.
  void carry_out(int64_t layer, const std::function<Plan(const TrainOptions&)>& make_plan,
                 const std::function<Stage(const Plan&)>& make_stage);

  [[nodiscard]] const History& history() const { return state_.history; }

 private:
  [[nodiscard]] RunState checked_checkpoint(const Identity& identity) const;
  void check_ranks_agree() const;
  void share(const NamedTensors& tensors) const;

  const TrainOptions& options_;
  Replicas replicas_;
  Snapshot resumed_;
  RunState state_;

  /// Only on the rank that saves.
  std::optional<Saver> saver_;
};

} // namespace liestack::detail
