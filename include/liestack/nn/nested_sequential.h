#pragma once

#include <torch/nn/modules/container/sequential.h>

namespace liestack {

/// A `torch::nn::Sequential` that can stand inside another one, as torch's own cannot, and still be
/// certified.
class NestedSequentialImpl : public torch::nn::Cloneable<NestedSequentialImpl> {
 public:
  explicit NestedSequentialImpl(torch::nn::Sequential layers)
      : Cloneable("liestack::NestedSequential"),
        layers(register_module("layers", std::move(layers))) {}

  /// Makes `layers` a copy, as `clone` needs.
  void reset() override {
    layers = register_module("layers",
                             std::dynamic_pointer_cast<torch::nn::SequentialImpl>(layers->clone()));
  }

  torch::Tensor forward(const torch::Tensor& input) { return layers->forward(input); }

  torch::nn::Sequential layers;
};

/// A `ModuleHolder` for `NestedSequentialImpl`.
TORCH_MODULE(NestedSequential);

} // namespace liestack
