#pragma once

#include <liestack/liestack.h>

/// The models and runs behind the files in this folder. write.cpp, built against release 0.1.0
/// (be28d60), saved them; the tests open and resume them.
namespace version1 {

using namespace liestack;

inline at::Tensor inputs() {
  return Noise(1).uniform_like(at::empty({60, 10}));
}

inline at::Tensor labels() {
  return inputs().slice(1, 0, 3).argmax(1);
}

inline std::vector<AnyLayer> layers() {
  return {RBM(RBMOptions(10, 8).rule(RBMRule::PCD).chains(5).centred(true)),
          LieAutoencoder(LieAutoencoderOptions(8, 4).activation(Activation::Tanh))};
}

inline TrainOptions schedule() {
  return TrainOptions().epochs(3).batch_size(16).seed(7);
}

inline FineTuneOptions fine_tuning(TrainOptions train, bool keep_orthonormal) {
  return FineTuneOptions(train.optimizer(OptimizerKind::Adam).lr(0.01))
      .dropout(0.1)
      .validation_split(0.2)
      .keep_orthonormal(keep_orthonormal);
}

/// A tagged weight, a tagged one with a master copy, and a bias.
inline std::vector<at::Tensor> parameters() {
  std::vector<at::Tensor> all{at::eye(7, 3), at::eye(4, 6, at::kBFloat16), at::ones({3})};
  make_orthonormal(all[0]);
  make_orthonormal(all[1]);
  return all;
}

inline void take_steps(torch::optim::Optimizer& optimizer, int64_t begin, int64_t end) {
  for (int64_t step = begin; step < end; ++step) {
    for (at::Tensor& parameter : optimizer.param_groups().front().params()) {
      parameter.mutable_grad() = Noise(step).normal_like(parameter);
    }
    optimizer.step();
  }
}

} // namespace version1
