#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace liestack::detail {

/// The polar factors of a batch of tall, finite matrices of float32 or better, inside an
/// `ExactScope`.
at::Tensor polar_factor(const at::Tensor& matrices);

/// The same by a singular value decomposition in double precision, for a matrix of any rank.
at::Tensor polar_factor_by_svd(const at::Tensor& matrices);

/// The signs of the determinants of real square matrices.
at::Tensor determinant_signs(const at::Tensor& matrices);

/// The polar factors; with `has_lengths`, those of the columns' directions, with the lengths put
/// back. With a `determinant` of 1 or −1, the nearest ones that have it.
at::Tensor nearest_point(const at::Tensor& matrices, bool has_lengths,
                         std::optional<int64_t> determinant = std::nullopt);

} // namespace liestack::detail
