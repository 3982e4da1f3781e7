#pragma once

#include <liestack/train/options.h>

namespace liestack {

/// Trains `layers` in place, one by one, each on the codes that those before it give for the rows
/// of `inputs` (Yang et al., Algorithm 2, step 1). Only one layer's codes are kept at a time.
///
/// If training diverges, it throws a `DivergenceError` that names the layer, the epoch and the
/// step.
History pretrain(const std::vector<AnyLayer>& layers, const torch::Tensor& inputs,
                 const TrainOptions& options = {});

} // namespace liestack
