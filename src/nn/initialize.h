#pragma once

#include "liestack/stiefel/geometry.h"
#include "liestack/stiefel/tag.h"

#include <torch/types.h>

namespace liestack::detail {

/// A tagged weight, uniformly distributed over the orthonormal ones.
inline torch::Tensor random_orthonormal(int64_t rows, int64_t columns) {
  torch::Tensor weight = nearest_orthonormal(torch::randn({rows, columns}));
  make_orthonormal(weight);
  return weight;
}

/// The bias at which sigmoid units have the means of `inputs`, short of saturation.
inline torch::Tensor log_odds_of_mean(const torch::Tensor& inputs) {
  return inputs.mean(0).logit(1e-3);
}

/// Whether training or the user has written to a tensor that starts as zeros.
inline bool is_set(const torch::Tensor& tensor) {
  return tensor.any().item<bool>();
}

} // namespace liestack::detail
