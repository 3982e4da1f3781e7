#pragma once

#include "liestack/nn/stack.h"
#include "train/rows.h"

namespace liestack::detail {

/// What a stack of any kind is trained towards and scored on. Its functions give one number per
/// row, from the last layer's pre-activation.
class Supervision {
 public:
  /// Checks the shape of the `targets`, and labels' values. An autoencoder has none: its targets
  /// are its `inputs`.
  Supervision(Stack stack, const Rows& inputs, const at::Tensor& targets);

  /// The user's targets as the run's identity holds them; undefined for an autoencoder.
  [[nodiscard]] const at::Tensor& source() const { return source_; }

  /// The targets of the rows at `indices`, whose raw inputs are `inputs`.
  [[nodiscard]] at::Tensor targets(const at::Tensor& indices, const at::Tensor& inputs) const;

  /// The columns of a regressor's targets, which this checks.
  [[nodiscard]] Columns survey(const Selection& selection) const;

  /// What training descends. Real targets count in their scaled units.
  [[nodiscard]] at::Tensor losses(const at::Tensor& output, const at::Tensor& targets,
                                  double label_smoothing = 0) const;

  /// The same for real targets, and otherwise the squared error of the classes' probabilities.
  /// Unlike the cross-entropy, it does not grow when a good classifier only becomes surer.
  [[nodiscard]] at::Tensor errors(const at::Tensor& output, const at::Tensor& targets) const;

  /// What users are told: 1 for a right class, or the squared error in raw units.
  [[nodiscard]] at::Tensor scores(const at::Tensor& output, const at::Tensor& targets) const;

  /// The same, but with all real targets in their mean unit, so that none drowns the others.
  [[nodiscard]] at::Tensor even_scores(const at::Tensor& output, const at::Tensor& targets) const;

 private:
  [[nodiscard]] const DenseImpl& last() const { return *stack_->layers().back(); }

  Stack stack_;
  at::Tensor source_;
  std::optional<Rows> targets_;
};

} // namespace liestack::detail
