#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/where.h>

#include <limits>

namespace liestack::detail {

/// Long sums and decompositions are taken in float64, on the tensors' own device.
inline void check_has_float64(at::Device device) {
  TORCH_CHECK(!device.is_mps(), "liestack needs float64, which the device ", device,
              " lacks. Nothing was changed: move the model to the CPU");
}

/// float64, or complex128 for a complex `tensor`.
inline at::ScalarType double_type(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::kComplexDouble : at::kDouble;
}

/// The distance from 1 to the next number of `type`.
inline double epsilon(at::ScalarType type) {
  switch (c10::toRealValueType(type)) {
  case at::kHalf:
    return 0x1p-10;
  case at::kBFloat16:
    return 0x1p-7;
  case at::kFloat:
    return std::numeric_limits<float>::epsilon();
  case at::kDouble:
    return std::numeric_limits<double>::epsilon();
  default:
    TORCH_CHECK(false, "expected float16, bfloat16, float32 or float64, got ", type);
  }
}

/// The largest finite number of `type`.
inline double largest_number(at::ScalarType type) {
  switch (c10::toRealValueType(type)) {
  case at::kHalf:
    return std::numeric_limits<at::Half>::max();
  case at::kBFloat16:
    return std::numeric_limits<at::BFloat16>::max();
  case at::kFloat:
    return std::numeric_limits<float>::max();
  default:
    return std::numeric_limits<double>::max();
  }
}

inline bool is_finite(const at::Tensor& tensor) {
  return tensor.isfinite().all().item<bool>();
}

/// Like torch's Python optimizers, treats a complex number as two real ones.
inline at::Tensor as_real(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::view_as_real(tensor) : tensor;
}

/// The `values` of a parameter of `type` with the further digits of its `master` copy. Those count
/// only where the master still rounds to the parameter, which users may overwrite.
inline at::Tensor refined_by(const at::Tensor& master, const at::Tensor& values,
                             at::ScalarType type) {
  return at::where(master.to(type).eq(values), master, values);
}

} // namespace liestack::detail
