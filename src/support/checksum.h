#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

namespace liestack::detail {

/// The 64-bit FNV-1a hash of `bytes`. Files hold it, so it must never change.
inline uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const unsigned char byte : bytes) {
    hash = (hash ^ byte) * 0x100000001b3U;
  }
  return hash;
}

/// The same for the entries of `tensor` in row-major order.
inline uint64_t checksum(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.cpu().contiguous();
  return checksum(
      std::string_view(static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()));
}

} // namespace liestack::detail
