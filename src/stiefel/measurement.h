#pragma once

#include <ATen/core/Tensor.h>

#include <utility>
#include <vector>

namespace liestack::detail {

/// A number that may still be on a device. Reading many at once costs one wait.
class Measurement {
 public:
  Measurement() = default;
  explicit Measurement(double value) : value_(value) {}
  explicit Measurement(at::Tensor scalar) : pending_(std::move(scalar)) {}

  /// Brings all pending `measurements` to the host, with one transfer per device.
  static void read(const std::vector<Measurement*>& measurements);

  [[nodiscard]] double value() const {
    TORCH_INTERNAL_ASSERT(!pending_.defined());
    return value_;
  }

 private:
  double value_ = 0;
  at::Tensor pending_;
};

} // namespace liestack::detail
