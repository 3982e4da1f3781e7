#pragma once

#include <torch/nn/cloneable.h>
#include <torch/nn/pimpl.h>

namespace liestack {

/// An activation that keeps lengths: it sorts each pair of neighbouring channels, with the larger
/// first. An odd last channel passes as it is.
class MaxMinImpl : public torch::nn::Cloneable<MaxMinImpl> {
 public:
  /// The channels lie along `dim`.
  explicit MaxMinImpl(int64_t dim = 1) : Cloneable("liestack::MaxMin"), dim(dim) {}

  void reset() override {}
  torch::Tensor forward(const torch::Tensor& input);

  int64_t dim;
};

/// A `ModuleHolder` for `MaxMinImpl`.
TORCH_MODULE(MaxMin);

} // namespace liestack
