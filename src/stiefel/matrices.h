#pragma once

#include "stiefel/tag/constraint.h"

/// A weight as a batch of tall matrices, whose columns are the vectors that are kept orthogonal.
namespace liestack::detail {

/// The shape of each matrix as the weight's layer sees it. The constraint is that of one `Part`.
struct MatrixForm {
  MatrixForm(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), rows_are_vectors(rows < columns) {}
  MatrixForm(const at::Tensor& weight, const Constraint& constraint);

  int64_t rows, columns;
  bool rows_are_vectors;

  /// For a transposed convolution, the entries of a kernel.
  int64_t taps = 0;

  /// For a weight that is stored as `[inputs, outputs]`, the matrices that lie side by side.
  int64_t abreast = 0;
};

/// All matrices in `tensor`, as count×m×n with m ≥ n. A view where strides allow.
at::Tensor as_matrices(const at::Tensor& tensor, const MatrixForm& form);

inline at::Tensor as_matrices(const at::Tensor& weight, const Constraint& constraint) {
  return as_matrices(weight, MatrixForm(weight, constraint));
}

/// The inverse of `as_matrices`.
at::Tensor from_matrices(const at::Tensor& matrices, const MatrixForm& form, at::IntArrayRef sizes);

/// The lengths of the columns, as count×1×n of float32 or better.
at::Tensor lengths_of(const at::Tensor& matrices);

} // namespace liestack::detail
