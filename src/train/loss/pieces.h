#pragma once

#include "train/data/rows.h"

namespace liestack::detail {

/// The loss of the rows at `indices`, each weighted by its share, which is like the rows in type.
using PieceLoss = std::function<at::Tensor(const at::Tensor& indices, const at::Tensor& shares)>;

/// What the piece of that `number` adds to the loss of `selection`, in float64.
inline at::Tensor loss_of_piece(const Rows& rows, const Selection& selection, int64_t number,
                                const PieceLoss& loss) {
  const auto [indices, shares] = selection.piece(number, rows.piece_rows());
  // As a mean, since a row's share of millions would vanish in half precision.
  const auto share = shares.sum().item<double>();
  return loss(indices, shares.div(share).to(rows.options())).to(at::kDouble) * share;
}

/// The sum of that over all pieces, without autograd.
inline at::Tensor sum_over_pieces(const Rows& rows, const Selection& selection,
                                  const PieceLoss& loss) {
  const c10::NoGradGuard no_grad;
  at::Tensor sum = loss_of_piece(rows, selection, 0, loss);
  for (int64_t number = 1; number < selection.pieces(rows.piece_rows()); ++number) {
    sum.add_(loss_of_piece(rows, selection, number, loss));
  }
  return sum;
}

} // namespace liestack::detail
