#pragma once

#include "nn/conv/geometry.h"

#include <functional>

/// Upper bounds on spectral norms. All take and give float64, and autograd differentiates those
/// that return a tensor.
namespace liestack::detail {

using Map = std::function<at::Tensor(const at::Tensor&)>;

/// How far a length or a product of this many float64 terms may be off, as a share.
inline double own_error(int64_t terms) {
  return static_cast<double>(terms + 8) * std::numeric_limits<double>::epsilon();
}

/// Of the largest of some matrices. It is NaN if they are not finite.
at::Tensor spectral_bound(const at::Tensor& matrices);

/// The most places of the padded input at which one pixel of an input of these `sizes` stands.
double most_repeats(const ConvGeometry& geometry, at::IntArrayRef sizes);

/// Of a convolution on inputs of these `sizes`, from the Fourier transform of its kernel.
at::Tensor fourier_bound(const ConvGeometry& geometry, const at::Tensor& kernel,
                         at::IntArrayRef sizes);

/// `bound`, or a smaller one if the `linear` map of rows like `row` is small enough to be written
/// out, and its norm is far below `bound`.
double tightened_bound(double bound, const Map& linear, const at::Tensor& row);

/// Of a `linear` map of tensors like `input` that has no negative entry, by Schur's test.
double schur_bound(const Map& linear, const at::Tensor& input);

} // namespace liestack::detail
