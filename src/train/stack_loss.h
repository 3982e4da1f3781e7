#pragma once

#include "liestack/train/fine_tune.h"
#include "train/supervision.h"
#include "train/task.h"

#include <span>

namespace liestack::detail {

/// What backpropagation minimises, with the regularisers of `options`.
struct StackLoss {
  const Stack& stack;
  const FineTuneOptions& options;

  /// The layers that train, and what the first of them takes.
  std::span<const Dense> layers;
  const Rows& rows;
  const Supervision& supervision;

  /// These options, where they apply.
  double margin;
  const Augment& augment;

  /// Optional: the spread of the noise on each input.
  at::Tensor jitter = {};

  /// The dropout of wide hidden layers, where it is more than that of `options`.
  double least_dropout = 0;

  [[nodiscard]] at::Tensor of_batch(const at::Tensor& indices, const Noise& noise) const;

  /// The same without noise, augmentation or a margin.
  [[nodiscard]] PieceLoss in_pieces() const;

  /// What pilot runs are judged by.
  [[nodiscard]] PieceLoss errors_in_pieces() const;

  /// The accuracy or the squared error of the `held` rows.
  [[nodiscard]] double score(const Selection& held) const;
};

} // namespace liestack::detail
