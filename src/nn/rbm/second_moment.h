#pragma once

#include "liestack/nn/noise.h"

#include <ATen/TensorOperators.h>

namespace liestack::detail {

/// The largest eigenvalue of mean xxᵀ, roughly: by power iteration on some of the rows. An RBM's
/// rate must stay below about its inverse.
inline double largest_second_moment(const at::Tensor& inputs) {
  const int64_t count = inputs.size(0);
  const at::Tensor rows = inputs.slice(0, 0, count, 1 + (count / 2000)).to(at::kDouble);
  at::Tensor direction = Noise(0).normal_like(rows[0]);
  for (int i = 0; i < 20; ++i) {
    direction = rows.t().mv(rows.mv(direction / direction.norm().clamp_min(1e-300))) / rows.size(0);
  }
  return direction.norm().item<double>();
}

} // namespace liestack::detail
