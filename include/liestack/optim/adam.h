#pragma once

#include <liestack/optim/stiefel_optimizer.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>

namespace liestack {

/// Adam and AMSGrad on the manifold. Both moments are elementwise, of the projected gradient, and
/// the step follows the projection of Adam's usual update.
class StiefelAdam : public StiefelOptimizer<torch::optim::Adam, torch::optim::AdamOptions> {
 public:
  using StiefelOptimizer::StiefelOptimizer;
};

/// `StiefelAdam` with decoupled weight decay, on untagged parameters and on learnt lengths.
class StiefelAdamW : public StiefelOptimizer<torch::optim::AdamW, torch::optim::AdamWOptions> {
 public:
  using StiefelOptimizer::StiefelOptimizer;
};

} // namespace liestack
