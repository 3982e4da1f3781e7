#pragma once

#include <ATen/core/Tensor.h>

namespace liestack::detail {

/// The polar factors of a batch of tall, finite matrices of float32 or better, inside an
/// `ExactScope`.
at::Tensor polar_factor(const at::Tensor& matrices);

/// The same by a singular value decomposition in double precision, for a matrix of any rank.
at::Tensor polar_factor_by_svd(const at::Tensor& matrices);

} // namespace liestack::detail
