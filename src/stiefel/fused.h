#pragma once

#include "stiefel/algebra.h"

#include <span>

/// The CPU versions of `Algebra`'s operations: one vectorised, threaded pass each, on plain
/// tensors (support/vectorize.h). Square matrices are contiguous.
namespace liestack::detail::fused {

/// Entry j of the drift probe is f = frac(j · kProbeStride), less 1.5 where f < ½. So its sizes
/// lie between ½ and 1.5, in no pattern that an overwritten weight could share.
constexpr double kProbeStride = 0.6180339887498949;

void assign(const at::Tensor& out, std::span<const Term> terms, double identity);
void transpose(const at::Tensor& out, const at::Tensor& square);
void mirror_lower_triangle(const at::Tensor& square, Symmetry symmetry);
void set_squared_lengths_less_one(const at::Tensor& gram, const at::Tensor& x);
double norm_bound(const at::Tensor& hermitian);
double squared_norm(const at::Tensor& tensor);
double probe_drift(const at::Tensor& x);

} // namespace liestack::detail::fused
