#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// Multiplies rows of states by one matrix, outside autograd. Sampled states are zeros and ones,
/// so on the CPU it adds up the matrix's rows for the ones, or looks their sums up in tables.
class StateProduct {
 public:
  /// It is to take this many `rows` in all, and `matrix` must not change meanwhile.
  StateProduct(at::Tensor matrix, int64_t rows);

  at::Tensor operator()(const at::Tensor& states) const;

 private:
  at::Tensor matrix_;

  /// The matrix in bands of columns, each of which stays in the cache; undefined if that cannot
  /// pay.
  at::Tensor panels_;
};

/// Both products of an RBM's `weight`.
struct Couplings {
  Couplings(const at::Tensor& weight, int64_t rows)
      : to_hidden(weight.t(), rows), to_visible(weight, rows) {}

  StateProduct to_hidden, to_visible;
};

} // namespace liestack::detail
