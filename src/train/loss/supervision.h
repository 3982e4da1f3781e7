#pragma once

#include "liestack/nn/stack.h"
#include "train/data/columns.h"

namespace liestack::detail {

/// What a stack of any kind is trained towards and scored on. Its functions give one number per
/// row, from the last layer's pre-activation.
class Supervision {
 public:
  /// Checks the shape of the `targets`, and labels' values. An autoencoder has none: its targets
  /// are its `inputs`. A row of weight 0 may have any label, such as −1 for none.
  Supervision(Stack stack, const Rows& inputs, const at::Tensor& targets,
              const at::Tensor& row_weights = {});

  /// The user's targets as the run's identity holds them; undefined for an autoencoder.
  [[nodiscard]] const at::Tensor& source() const { return source_; }

  /// The targets of the rows at `indices`, whose raw inputs are `inputs`.
  [[nodiscard]] at::Tensor targets(const at::Tensor& indices, const at::Tensor& inputs) const;

  /// The targets as rows; null for an autoencoder.
  [[nodiscard]] const Rows* rows() const { return targets_ ? &*targets_ : nullptr; }

  /// The columns of a regressor's targets, which this checks. If it `mends` them, a lone outlier is
  /// from then on taken as the nearest other value.
  ColumnSurvey survey(const Selection& selection, bool mends);

  /// What training descends. Real targets count in their scaled units.
  [[nodiscard]] at::Tensor losses(const at::Tensor& output, const at::Tensor& targets,
                                  double label_smoothing = 0) const;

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
