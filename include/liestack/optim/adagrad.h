#pragma once

#include <liestack/optim/stiefel_optimizer.h>
#include <torch/optim/adagrad.h>

namespace liestack {

/// Adagrad on the manifold. Its state is elementwise, of the projected gradient, and the step
/// follows the geodesic along the projection of Adagrad's usual update.
class StiefelAdagrad
    : public StiefelOptimizer<torch::optim::Adagrad, torch::optim::AdagradOptions> {
 public:
  using StiefelOptimizer::StiefelOptimizer;
};

} // namespace liestack
