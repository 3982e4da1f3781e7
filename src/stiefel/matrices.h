#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>

/// A weight as a batch of tall matrices.
namespace liestack::detail {

/// The number of rows of each of the `count` matrices in `weight`.
int64_t rows_per_matrix(const at::Tensor& weight, int64_t count);

/// `tensor` as count×m×n with m ≥ n. A view where strides allow.
at::Tensor as_matrices(const at::Tensor& tensor, int64_t count, int64_t rows);

/// The same for a weight that holds `count` matrices.
inline at::Tensor as_matrices(const at::Tensor& weight, int64_t count) {
  return as_matrices(weight, count, rows_per_matrix(weight, count));
}

/// The inverse of `as_matrices`.
at::Tensor from_matrices(const at::Tensor& matrices, int64_t rows, at::IntArrayRef sizes);

/// max |xᴴx − I| over tall matrices, in double precision.
double max_drift(const at::Tensor& x);

/// Drift up to this many epsilons is a step's own rounding, which the next step cancels.
constexpr double kRoundingEpsilons = 64;

/// Rounding to bfloat16, the coarsest type, drifts by at most 2⁻⁷.
constexpr double kLargestRounding = 0.01;

/// The drift that a weight of `type` may have and still be orthonormal to rounding.
double rounding_drift(at::ScalarType type);

/// Throws unless the drift of the tall matrices `x`, of `weight` in words, could be the rounding of
/// some float type.
void check_near_manifold(const at::Tensor& x, const std::string& weight);

} // namespace liestack::detail
