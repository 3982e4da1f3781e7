#pragma once

#include "stiefel/constraint.h"

/// A weight as a batch of tall matrices, whose columns are the vectors that are kept orthogonal.
namespace liestack::detail {

/// The shape of each matrix as the weight's layer sees it.
struct MatrixForm {
  MatrixForm(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), rows_are_vectors(rows < columns) {}
  MatrixForm(const at::Tensor& weight, const Constraint& constraint);

  int64_t rows, columns;
  bool rows_are_vectors;

  /// For a transposed convolution, the entries of a kernel.
  int64_t taps = 0;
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

/// max |xᴴx − I| over tall matrices, in double precision. With `has_lengths`, each column is first
/// scaled to length 1.
double max_drift(const at::Tensor& x, bool has_lengths = false);

/// Whether that is at most `bound`. Most matrices are refused by their first columns alone.
bool drifts_at_most(const at::Tensor& x, double bound, bool has_lengths = false);

/// Drift up to this many epsilons is a step's own rounding, which the next step cancels.
constexpr double kRoundingEpsilons = 64;

/// Rounding to bfloat16, the coarsest type, drifts by at most 2⁻⁷.
constexpr double kLargestRounding = 0.01;

/// The drift that a weight of `type` may have and still be orthonormal to rounding.
double rounding_drift(at::ScalarType type);

/// Throws unless the drift of the tall matrices `x`, of `weight` in words, could be the rounding of
/// some float type.
void check_near_manifold(const at::Tensor& x, const std::string& weight, bool has_lengths = false);

} // namespace liestack::detail
