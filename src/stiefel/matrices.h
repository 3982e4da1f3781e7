#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace liestack::detail {

/// The number of matrices that the tag of `weight` constrains; 0 if it has no tag.
int64_t tagged_stack(const at::Tensor& weight);

/// Sets the tag without touching the values; 0 removes it.
void set_tagged_stack(const at::Tensor& weight, int64_t stack);

/// The number of rows of each of the `stack` matrices in `weight`.
int64_t rows_per_matrix(const at::Tensor& weight, int64_t stack);

/// `tensor` as `count` tall matrices: m×n for one, count×m×n for more. A view where strides allow.
at::Tensor as_matrices(const at::Tensor& tensor, int64_t count, int64_t rows);

/// The inverse of `as_matrices`.
at::Tensor from_matrices(const at::Tensor& matrices, int64_t rows, at::IntArrayRef sizes);

/// float64, or complex128 for a complex `tensor`.
inline at::ScalarType double_type(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::kComplexDouble : at::kDouble;
}

/// The distance from 1 to the next number of `type`.
double epsilon(at::ScalarType type);

/// max |xᴴx − I| over tall matrices, in double precision.
double max_drift(const at::Tensor& x);

/// Drift up to this many epsilons is a step's own rounding, which the next step cancels.
constexpr double kRoundingEpsilons = 64;

/// Throws unless the drift of the tall matrices `x` could be the rounding of some float type.
void check_near_manifold(const at::Tensor& x, at::IntArrayRef weight_sizes);

} // namespace liestack::detail
