#pragma once

#include "liestack/stiefel/geometry.h"
#include "liestack/stiefel/tag.h"

#include <torch/types.h>

namespace liestack::detail {

/// While it lives, the layers that this thread makes start from `seed` and in float32. Torch's
/// generator and default type, which all threads share, are neither used nor changed.
class SeededStarts {
 public:
  explicit SeededStarts(uint64_t seed);
  SeededStarts(const SeededStarts&) = delete;
  SeededStarts& operator=(const SeededStarts&) = delete;
  ~SeededStarts();

 private:
  std::optional<at::Generator> earlier_;
};

/// The random starts of all layers: standard normal, and uniform within ±`bound`.
torch::Tensor normal_start(int64_t rows, int64_t columns);
torch::Tensor uniform_start(int64_t rows, int64_t columns, double bound);

/// A tagged weight, uniformly distributed over the orthonormal ones.
inline torch::Tensor random_orthonormal(int64_t rows, int64_t columns) {
  torch::Tensor weight = nearest_orthonormal(normal_start(rows, columns));
  make_orthonormal(weight);
  return weight;
}

/// The bias at which sigmoid units have the means of `inputs`, short of saturation.
inline torch::Tensor log_odds_of_mean(const torch::Tensor& inputs) {
  return inputs.mean(0).logit(1e-3);
}

/// Whether anything has written to a tensor that starts as zeros.
inline bool is_set(const torch::Tensor& tensor) {
  return tensor.any().item<bool>();
}

} // namespace liestack::detail
