#pragma once

#include <ATen/core/Tensor.h>

namespace liestack {

/// What training finds for each column of its data. All are float64 vectors on the CPU.
struct Columns {
  at::Tensor least, most;

  /// The same without outliers. They are equal if the column varies only by rounding.
  at::Tensor low, high;

  /// The mean and the standard deviation, with each outlier moved to `low` or `high`.
  at::Tensor mean, spread;
};

} // namespace liestack
