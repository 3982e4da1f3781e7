#pragma once

#include "liestack/nn/noise.h"

namespace liestack::detail {

/// Which rows of the data count, and how much each does. All its tensors are on the CPU.
///
/// Weights in the ratios of small whole numbers list each row that many times, so that all else is
/// as for repeated rows. Other weights decide how often an epoch draws each row.
class Selection {
 public:
  /// `weights` has one number per row, or is undefined. It throws if they are not valid.
  explicit Selection(int64_t rows, const at::Tensor& weights = {});

  /// The rows in an epoch.
  [[nodiscard]] int64_t size() const { return size_; }

  /// Whether it is all rows, once each and in order.
  [[nodiscard]] bool is_whole() const { return !indices_.defined(); }

  /// How many equally weighted rows would say as much: a light row counts in part, and a heavy one
  /// once.
  [[nodiscard]] double effective_size() const;

  /// The index of each row, and its share of the whole weight in float64.
  [[nodiscard]] at::Tensor indices() const;
  [[nodiscard]] at::Tensor shares() const { return piece(0, size_).shares; }

  /// Only the rows at these positions.
  [[nodiscard]] Selection part(const at::Tensor& positions) const;

  /// At most `most` of the rows, from all over, with their weights.
  [[nodiscard]] Selection thinned(int64_t most) const;

  /// The first row of each kind, with the weight of all. `kinds` numbers the rows from 0.
  [[nodiscard]] Selection merged(const at::Tensor& kinds) const;

  /// The indices of one epoch's rows, in a random order.
  [[nodiscard]] at::Tensor shuffled(const Noise& noise) const;

  /// The indices of at most `most` rows that stand for all, without weights.
  [[nodiscard]] at::Tensor sample(int64_t most) const;

  /// Some rows, and each one's share of the whole weight in float64.
  struct Piece {
    at::Tensor indices, shares;
  };
  [[nodiscard]] int64_t pieces(int64_t rows_each) const { return ((size_ - 1) / rows_each) + 1; }
  [[nodiscard]] Piece piece(int64_t number, int64_t rows_each) const;

 private:
  [[nodiscard]] at::Tensor at(const at::Tensor& positions) const;
  [[nodiscard]] at::Tensor draw(int64_t count, const Noise& noise) const;

  int64_t size_;

  /// Undefined where they would count from 0, and where they would be equal.
  at::Tensor indices_, shares_;
};

} // namespace liestack::detail
