#pragma once

#include <ATen/core/Tensor.h>

/// Products of two matrices for layers, by the fastest means that the backends have.
namespace liestack::detail {

/// Whether a tracer, a compiler or a transform follows the operations on `tensor`. Then only
/// LibTorch's own may touch it.
bool is_watched(const at::Tensor& tensor);

/// out = keep · out + weight · left · right, outside autograd. It returns `out`.
at::Tensor add_product(const at::Tensor& out, double keep, double weight, const at::Tensor& left,
                       const at::Tensor& right);

/// left · right, outside autograd.
at::Tensor matrix_product(const at::Tensor& left, const at::Tensor& right);

/// `torch::linear`, which autograd differentiates to any order.
at::Tensor training_linear(const at::Tensor& input, const at::Tensor& weight,
                           const at::Tensor& bias);

} // namespace liestack::detail
