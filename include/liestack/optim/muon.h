#pragma once

#include <liestack/optim/stiefel_optimizer.h>
#include <torch/optim/adamw.h>

namespace liestack {

/// Muon on the manifold for tagged weights, and AdamW for all else, with AdamW's options and rates.
///
/// A tagged weight follows its momentum, of factor β₁, with all singular values set to about 1. Its
/// learnt lengths move as under `StiefelAdamW`, whose state it shares.
class StiefelMuon : public StiefelOptimizer<torch::optim::AdamW, torch::optim::AdamWOptions> {
 public:
  using StiefelOptimizer::StiefelOptimizer;

  /// As `StiefelOptimizer::step`.
  at::Tensor step(LossClosure closure = nullptr) override;
};

} // namespace liestack
