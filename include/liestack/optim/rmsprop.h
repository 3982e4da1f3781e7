#pragma once

#include <liestack/optim/stiefel_optimizer.h>
#include <torch/optim/rmsprop.h>

namespace liestack {

/// RMSprop on the manifold. Its state is elementwise, of the projected gradient, and the step
/// follows the geodesic along the projection of RMSprop's usual update.
class StiefelRMSprop
    : public StiefelOptimizer<torch::optim::RMSprop, torch::optim::RMSpropOptions> {
 public:
  using StiefelOptimizer::StiefelOptimizer;
};

} // namespace liestack
