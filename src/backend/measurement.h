#pragma once

#include <ATen/core/Tensor.h>

#include <cmath>
#include <utility>
#include <vector>

namespace liestack::detail {

/// Unlike std::max, it keeps a NaN.
inline double worse(double a, double b) {
  return std::isnan(a) || a > b ? a : b;
}

/// The largest of some numbers, which may still be on a device. Reading many at once costs one
/// wait.
class Measurement {
 public:
  Measurement() = default;
  explicit Measurement(double value) : value_(value) {}
  explicit Measurement(at::Tensor numbers) : pending_(std::move(numbers)) {}

  /// The length of `tensor` as one vector, whatever its layout. It is infinite if its square
  /// overflows.
  static Measurement norm_of(const at::Tensor& tensor);

  /// Brings all pending `measurements` to the host, with one transfer per device.
  static void read(const std::vector<Measurement*>& measurements);

  /// Whether `value` can be had without a wait.
  [[nodiscard]] bool is_known() const { return !pending_.defined(); }

  /// NaN if any of the numbers is. It waits unless the measurement is known.
  double value() {
    if (!is_known()) {
      read({this});
    }
    return value_;
  }

 private:
  double value_ = 0;
  at::Tensor pending_;
};

} // namespace liestack::detail
