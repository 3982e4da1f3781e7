#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace liestack::detail {

/// CPU tensors that are used again once nobody holds them, since fresh pages cost as much as a
/// product.
class Scratch {
 public:
  at::Tensor take(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType type);

  /// Frees the memory that nothing has taken since the last call.
  void release_unused();

 private:
  std::vector<at::Tensor> used_, unused_;
};

} // namespace liestack::detail
