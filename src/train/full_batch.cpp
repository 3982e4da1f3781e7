#include "train/full_batch.h"

#include "liestack/stiefel/tag.h"

#include <torch/utils.h>

namespace liestack::detail {
namespace {

at::Tensor loss_of_piece(const Rows& rows, const Selection& selection, int64_t number,
                         const PieceLoss& loss) {
  const auto [indices, shares] = selection.piece(number, rows.piece_rows());
  // As a mean, since a row's share of millions would vanish in half precision.
  const auto share = shares.sum().item<double>();
  return loss(indices, shares.div(share).to(rows.options())).to(at::kDouble) * share;
}

} // namespace

at::Tensor sum_over_pieces(const Rows& rows, const Selection& selection, const PieceLoss& loss) {
  const torch::NoGradGuard no_grad;
  at::Tensor sum = loss_of_piece(rows, selection, 0, loss);
  for (int64_t number = 1; number < selection.pieces(rows.piece_rows()); ++number) {
    sum.add_(loss_of_piece(rows, selection, number, loss));
  }
  return sum;
}

at::Tensor full_batch_loss(const Task& task, const std::vector<at::Tensor>& parameters,
                           double weight_decay, const Replicas& replicas) {
  const at::Tensor total = at::zeros({}, parameters.front().options().dtype(at::kDouble));
  const auto add = [&](const at::Tensor& term) {
    term.backward();
    total.add_(term.detach());
  };
  for (const at::Tensor& parameter : parameters) {
    parameter.mutable_grad().reset();
  }
  const PieceLoss loss = task.whole_loss();
  const auto [begin, end, share] = replicas.shard(task.selection.pieces(task.rows.piece_rows()));
  for (int64_t number = begin; number < end && share > 0; ++number) {
    add(loss_of_piece(task.rows, task.selection, number, loss));
  }
  for (const at::Tensor& parameter : parameters) {
    if (weight_decay > 0 && replicas.is_first() && parameter.dim() >= 2 &&
        parameter.requires_grad() && !is_tagged_orthonormal(parameter)) {
      add(parameter.square().sum() * (weight_decay / 2));
    }
  }
  replicas.add_gradients(parameters, 1);
  return replicas.alone() ? total : total.fill_(replicas.sum(total.item<double>()));
}

} // namespace liestack::detail
