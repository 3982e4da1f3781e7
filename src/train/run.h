#pragma once

#include "train/saver.h"
#include "train/scheduled_optimizer.h"
#include "train/snapshot.h"

namespace liestack::detail {

/// One task under way: the training loop.
class Run {
 public:
  /// If `state` stands within this task, the optimizer goes on from the `resumed` snapshot.
  /// `saver` is null if this rank saves nothing.
  Run(const Task& task, const TrainOptions& options, const Replicas& replicas, RunState& state,
      const Snapshot& resumed, Saver* saver);

  /// Runs to the end, or until the callback stops it.
  void finish();

 private:
  [[nodiscard]] at::Device device() const { return optimizer_.parameters().front().device(); }
  [[nodiscard]] bool is_full_batch() const { return schedule_.optimizer == OptimizerKind::LBFGS; }
  [[nodiscard]] bool report(Progress progress) const;
  [[nodiscard]] bool is_best_so_far(double validation) const;
  void save() const;
  void run_epoch();
  void advance(const at::Tensor& order, Progress& progress);
  void step(const at::Tensor& indices);
  void close_epoch(Progress& progress);
  void choose_result();
  void add_loss(const at::Tensor& loss, int64_t rows, double share = 1);
  void add_to_loss_sum(double loss, int64_t rows);
  void read_losses();

  const Task& task_;
  const TrainOptions& options_;
  const Replicas& replicas_;
  Saver* saver_;
  RunState& state_;
  Position& position_;
  History& history_;
  int64_t rows_;
  Schedule schedule_;
  ScheduledOptimizer optimizer_;
  Noise noise_;
  int64_t epoch_steps_;
  int64_t steps_ = 0;
  bool has_converged_ = false;
  std::vector<at::Tensor> unread_losses_;
  std::vector<int64_t> unread_rows_;
};

} // namespace liestack::detail
