#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace liestack::detail {

enum class Border : uint8_t { Zeros, Circular, Reflect, Replicate };

/// By torch's name for a `padding_mode`.
Border border_named(const std::string& name);

/// How a kernel is laid over its input. Each list has an entry for each axis.
struct ConvGeometry {
  [[nodiscard]] size_t axes() const { return stride.size(); }

  /// The entries that a kernel of that size spans along `axis`.
  [[nodiscard]] int64_t extent(size_t axis, int64_t kernel) const {
    return (dilation[axis] * (kernel - 1)) + 1;
  }

  /// Sets the padding with which the output's size is the input's over the stride. At a stride of 1
  /// that is torch's "same".
  void pad_to_keep_size(at::IntArrayRef kernel);

  /// Takes both ends of each axis from a list as `at::pad` takes it.
  void pad_as_listed(at::IntArrayRef ends);

  /// `input` with its padding.
  [[nodiscard]] at::Tensor padded(at::Tensor input) const;

  /// `input` may lack the batch's dimension, and `bias` may be undefined.
  [[nodiscard]] at::Tensor convolve(const at::Tensor& input, const at::Tensor& kernel,
                                    const at::Tensor& bias) const;

  std::vector<int64_t> stride, dilation;
  int64_t groups = 1;
  Border border = Border::Zeros;

  /// The padding at the two ends.
  std::vector<int64_t> before = {}, after = {};
};

} // namespace liestack::detail
