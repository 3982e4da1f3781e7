#pragma once

#include "train/loop/steps.h"

namespace liestack::detail {

/// A plan, and all that the loop needs to carry it out.
struct Stage {
  /// The layer being pretrained; 0 in fine-tuning.
  int64_t layer = 0;
  Plan plan;
  std::vector<ParameterSet> sets;

  /// The data, and which of it to train on.
  const Rows& rows;
  Selection selection;
  TakeStep take_step;

  /// Optional: the score of the held-out rows, and its sign if more is better.
  std::function<double()> validate = nullptr;
  double better = 1;

  /// Optional: what follows the last step.
  std::function<void()> conclude = nullptr;

  /// For a plan that `keeps_better`: the loss of all training rows.
  std::function<double()> training_loss = nullptr;
};

} // namespace liestack::detail
