#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// (`features` − `centre`) · `weight`ᵀ for training, in a time that follows the entries that are
/// not 0. `centre` is optional, and autograd gives the gradient of `weight` only. The result is
/// undefined where the dense product is the better one.
at::Tensor sparse_linear(const at::Tensor& features, const at::Tensor& centre,
                         const at::Tensor& weight);

} // namespace liestack::detail
