#pragma once

#include <liestack/optim/stiefel_optimizer.h>
#include <torch/optim/sgd.h>

namespace liestack {

/// Geodesic gradient descent: X ← exp(−lr·(G·Xᴴ − X·Gᴴ))·X, eq. 4 of Yang et al. with η = 2·lr.
///
/// With momentum, the buffer gathers G − X·Gᴴ·X by torch's rules (dampening, Nesterov), and the
/// step follows its tangent projection. Under `Retraction::Polar`, the step is torch's own, and
/// then X becomes the nearest orthonormal matrix.
class StiefelSGD : public StiefelOptimizer<torch::optim::SGD, torch::optim::SGDOptions> {
 public:
  using StiefelOptimizer::StiefelOptimizer;
};

} // namespace liestack
