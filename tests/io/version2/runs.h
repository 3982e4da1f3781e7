#pragma once

#include <liestack/liestack.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

/// The models and runs behind the files in this folder. write.cpp, built against release 0.2.0
/// (c0604d8), saved them; the tests open and resume them.
namespace version2 {

using namespace liestack;

/// Columns in unlike units, so that layers scale them.
inline at::Tensor table() {
  return (Noise(1).normal_like(at::empty({80, 6})) + 3) * at::logspace(-2, 3, 6);
}

inline at::Tensor labels() {
  return (table() / at::logspace(-2, 3, 6)).slice(1, 0, 3).argmax(1);
}

inline at::Tensor targets() {
  return table().slice(1, 4) * 2 + 100;
}

inline at::Tensor states() {
  return (Noise(2).uniform_like(at::empty({80, 4})) * 3).floor();
}

inline std::vector<AnyLayer> layers() {
  return {RBM(RBMOptions(6, 8).visible_units(Units::Gaussian)), SparseAutoencoder(8, 7),
          LieAutoencoder(7, 5)};
}

/// Each kind of tag, and an untagged weight.
struct Tagged : torch::nn::Module {
  torch::nn::Conv2d grouped =
      register_module("grouped", torch::nn::Conv2d(torch::nn::Conv2dOptions(4, 4, 2).groups(2)));
  torch::nn::ConvTranspose1d up = register_module("up", torch::nn::ConvTranspose1d(3, 2, 2));
  torch::nn::Linear heads = register_module("heads", torch::nn::Linear(5, 6));
  torch::nn::Linear free = register_module("free", torch::nn::Linear(3, 2));
};

/// Unit lengths, learnt ones with a master copy, and a bias.
inline std::vector<at::Tensor> parameters() {
  std::vector<at::Tensor> all{at::eye(7, 3), 2 * at::eye(4, 6, at::kBFloat16), at::ones({3})};
  make_orthonormal(all[0]);
  make_orthogonal(all[1]);
  return all;
}

/// Towards fixed targets.
inline void take_steps(torch::optim::Optimizer& optimizer, int steps) {
  for (int step = 0; step < steps; ++step) {
    optimizer.step([&] {
      at::Tensor loss = at::zeros({});
      for (at::Tensor& parameter : optimizer.param_groups().front().params()) {
        const at::Tensor error = parameter - Noise(3).normal_like(parameter.to(at::kFloat));
        parameter.mutable_grad() = error.to(parameter.dtype());
        loss += error.square().sum() / 2;
      }
      return loss;
    });
  }
}

} // namespace version2
