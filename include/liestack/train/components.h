#pragma once

#include <liestack/nn/lie_autoencoder.h>

namespace liestack {

/// Turns the rows of a pretrained `layer` within their subspace into its principal axes, as PCA
/// gives them: by falling variance, and each with its largest entry positive. Reconstructions stay
/// as they are. It returns the variance of the scaled `inputs` along each axis, in float64.
///
/// `inputs` and `row_weights` are as for `pretrain`, and outliers are ignored in the same way.
torch::Tensor order_components(LieAutoencoder layer, const torch::Tensor& inputs,
                               const torch::Tensor& row_weights = {});

} // namespace liestack
