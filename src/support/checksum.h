#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

namespace liestack::detail {

/// The CRC-32 of zip files, of what gave `previous` followed by `bytes`.
uint32_t checksum(std::string_view bytes, uint32_t previous = 0);

/// The bytes of a contiguous CPU tensor.
inline std::string_view bytes_in(const at::Tensor& plain) {
  return {static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()};
}

/// The checksum of the shape of `tensor` and of its entries in row-major order.
uint32_t checksum(const at::Tensor& tensor, uint32_t previous = 0);

} // namespace liestack::detail
