#pragma once

#include "liestack/train/options.h"
#include "nn/closed_form.h"
#include "train/rows.h"

namespace liestack::detail {

/// Parameters that share a rate.
struct ParameterSet {
  std::vector<at::Tensor> parameters;
  double lr_factor = 1;
};

/// The loss of the rows at `indices`, each weighted by its share, which is like the rows in type.
using PieceLoss = std::function<at::Tensor(const at::Tensor& indices, const at::Tensor& shares)>;

/// One stage of training: a layer's pretraining, a head, or fine-tuning.
struct Task {
  std::string stage;
  int64_t layer = 0;
  std::vector<ParameterSet> sets;
  Schedule schedule;

  /// The data, and which of it to train on.
  const Rows& rows;
  Selection selection;

  /// The mean loss of the rows at `indices`.
  std::function<at::Tensor(const at::Tensor& indices, const Noise& noise)> loss;

  /// For L-BFGS: the loss in pieces, at the present weights. It throws if there is none.
  std::function<PieceLoss()> whole_loss;

  /// Optional: takes a step of plain descent on those rows without an optimizer, and returns the
  /// loss. If it has no faster way than an optimizer's, it returns an undefined tensor.
  std::function<at::Tensor(const at::Tensor& indices, double lr, int64_t step)> descend = nullptr;

  /// Optional: `loss` with its gradients, so that SGD need not form that of the untagged weight.
  std::function<ClosedForm(const at::Tensor& indices, const Noise& noise)> closed_form = nullptr;

  /// Optional: calls the optimizer's step, with what must come before and after it.
  std::function<void(const std::function<void()>&)> around_step = [](const auto& step) { step(); };

  /// Optional: the score of the held-out rows, and its sign if more is better.
  std::function<double()> validate = nullptr;
  double better = 1;

  /// Optional: the loss of all training rows, by which the end is compared with the start.
  std::function<double()> training_loss = nullptr;

  /// Optional: how many epochs suit a schedule that has more than the usual because rows are few.
  std::function<int64_t(const Schedule&)> choose_epochs = nullptr;
};

/// The sum of `loss` over the pieces of `selection`, in float64 and without autograd.
at::Tensor sum_over_pieces(const Rows& rows, const Selection& selection, const PieceLoss& loss);

} // namespace liestack::detail
