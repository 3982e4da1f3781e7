#pragma once

#include <liestack/train/options.h>

namespace liestack {

/// Trains `layers` in place, one by one, each on the codes that those before it give for the rows
/// of `inputs` (Yang et al., Algorithm 2, step 1). A frozen layer only hands its codes on.
///
/// `inputs` has a row for each entry of its first dimension, in any real type and in any units. It
/// may be sparse, or mapped from a file: only batches of it are ever converted or copied.
///
/// If training diverges, it throws a `DivergenceError` that names the layer, the epoch and the
/// step. After an error, the layer holds the weights from the start of that epoch.
History pretrain(const std::vector<AnyLayer>& layers, const torch::Tensor& inputs,
                 const TrainOptions& options = {});

} // namespace liestack
