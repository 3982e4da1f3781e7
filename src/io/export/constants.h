#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace liestack::detail {

/// The tensors that traces hold as constants, each once. The tracer itself would keep the module's
/// own tensor, whose memory may be gone by then if it came from `from_blob`.
class Constants {
 public:
  /// Unless the running trace knows `tensor`, gives it a copy as a constant.
  void introduce(const at::Tensor& tensor);

 private:
  std::vector<at::Tensor> copies_;
};

} // namespace liestack::detail
