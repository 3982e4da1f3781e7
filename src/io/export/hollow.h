#pragma once

#include <ATen/core/Tensor.h>

/// A hollow tensor has sizes, strides, a type and a device, but no memory. Unlike a meta tensor, it
/// looks to a module like the tensor that it stands for. Asking for its data throws.
namespace liestack::detail {

/// A hollow tensor that is on `device`, and otherwise like `model`.
inline at::Tensor hollow_like(const at::Tensor& model, at::Device device) {
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::DispatchKeySet(c10::computeDispatchKey(model.scalar_type(), at::kStrided, device)),
      model.dtype(), device);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides());
  return tensor;
}

inline bool is_hollow(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.has_storage();
}

} // namespace liestack::detail
